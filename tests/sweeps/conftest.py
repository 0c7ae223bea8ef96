import json
import shutil

import pytest

import rpent_nb as rp
from rpent_nb.sweeps.manifest import Configuration, Manifest
from rpent_nb.sweeps.store import Store
from tests.helpers import FINISH, read_json, run

MARKUP = '=HYPERLINK("x");@SUM(1)\n<img src=x onerror="window.hacked=1">'
ENDINGS = {
    "S": {"environment_success": True},
    "F": {"finish_summary": MARKUP},
    "P": {"environment_success": True, "privileged": True},
    "A": {"environment_success": True, "assisted": True},
    "G": {"environment_success": True, "solved_at_start": True},
    "W": {"plan_source": {"author": "a model", "seed": 0, "privileged": True}},
    "U": {"environment_success": None},
    "I": {"intervened": True},
    "E": {"environment_success": True, "termination_reason": "error", "error_kind": "provider"},
}


@pytest.fixture
def made(session, tmp_path):
    """Makes a sweep from copies of one real run, with a letter for each seed's ending."""
    source = run(session, [FINISH], model="claude-opus-4-8", no_images=True)[0].output_dir

    def make(**letters):
        suite, store = "stub_basket", Store(tmp_path / "made")
        configs = {
            name: Configuration(options={}, episodes={suite: {0: list(range(len(endings)))}})
            for name, endings in letters.items()
        }
        store.path.mkdir()
        (manifest := Manifest(robot="stub", configs=configs)).write(store.path)
        for entry, letter in zip(manifest.entries(), "".join(letters.values()), strict=True):
            if letter in ENDINGS:
                result = shutil.copytree(source, store.place(entry)) / "result.json"
                changes = {"seed": entry.seed, **ENDINGS[letter]}
                result.write_text(json.dumps(read_json(result) | changes))
        return rp.load_sweep(store.path)

    make.markup = MARKUP
    return make
