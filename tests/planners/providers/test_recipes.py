"""The commands of the Providers page, each sent to its provider's profile on loopback."""

import shlex
from pathlib import Path

import pytest

from rpent_nb.cli import main
from tests.helpers import ROOT, read_json, strict_server
from tests.manual.blocks import steps
from tests.manual.limits import reason_not_to_run
from tests.manual.model import answer

STEPS = list(steps((ROOT / "docs/planners/providers.md").read_text()))
ADDRESSES = {"gemini": "googleapis.com", "openrouter": "openrouter.ai", "ollama": ":11434"}


@pytest.mark.parametrize(("profile", "address"), ADDRESSES.items())
@pytest.mark.slow
def test_a_recipe_solves_its_task(profile, address, monkeypatch):
    (command,) = [step.text for step in STEPS if address in step.text]
    _, *words = shlex.split(command.replace("\\\n", ""))
    key = "EMPTY" if "EMPTY" in words else "a-scripted-key"
    monkeypatch.setenv(f"{profile.upper()}_API_KEY", key)
    with strict_server(answer, profile, api_key=key) as server:
        words[words.index("--base-url") + 1] = server.url
        assert main([*words, "--out", "run"]) == 0
    result = read_json(Path("run/result.json"))
    assert (result["environment_success"], result["termination_reason"]) == (True, "finish")


def test_following_the_manual_reaches_no_provider():
    assert all(map(reason_not_to_run, STEPS))
