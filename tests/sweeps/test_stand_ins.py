"""A result on stand-in assets says so wherever it is shown, and is never pooled with others."""

from typing import Annotated

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.config.types import OptionGroup, OptionInfo
from rpent_nb.errors import UsageError
from rpent_nb.record.result import STAND_INS
from rpent_nb.sweeps.spec import SweepSpec
from rpent_nb.testing import StubRobot
from tests.env.plugins import registered, stub_session
from tests.helpers import play_known, read_json

SWEEP = {"robot": "propped", "suites": "stub_basket", "tasks": "0", "planner": "oracle"}


class PropOptions(OptionGroup):
    props: Annotated[bool, OptionInfo("episode")] = False
    """Use stand-ins."""


class Propped(StubRobot):
    declared_options = PropOptions

    def uses_stand_ins(self, task):
        return task.episode_options["props"]


@pytest.fixture(autouse=True)
def _propped():
    with registered(propped=Propped):
        yield


def test_a_run_says_so_everywhere(tmp_path, capsys):
    with stub_session("propped") as session:
        assert not session.result.stand_ins
        session.reset(props=True)
        play_known(session)
        result, folder = session.result, session.output_dir
        shown = [repr(session), repr(result), result.verdict, result._repr_html_()]
        for name in "replay.py", "replay.ipynb":
            assert main(["export", str(folder), name]) == 0
            shown.append((tmp_path / name).read_text())
    assert read_json(folder / "result.json")["stand_ins"] is True
    saved = rp.load(folder)
    shown += [repr(saved), repr(saved.branches), saved._repr_mimebundle_()["text/plain"]]
    for command in ["verify", str(folder)], ["runs"]:
        capsys.readouterr()
        assert main(command) == 0
        shown.append(capsys.readouterr().out)
    assert [text for text in shown if STAND_INS not in " ".join(text.split())] == []


def test_a_sweep_says_so_everywhere_and_takes_no_other_assets(tmp_path):
    sweep = rp.sweep(**SWEEP, seeds="0", props=True, workers=1, output_dir="sweep")
    assert sweep.to_dataframe().stand_ins.tolist() == [True]
    assert sweep.summary().stand_ins.tolist() == [1]
    header, row = (tmp_path / "sweep" / "results.csv").read_text().splitlines()
    assert row.split(",")[header.split(",").index("stand_ins")] == "True"
    for text in repr(sweep), rp.runs(tmp_path)[0].verdict, sweep.report().read_text():
        assert STAND_INS in text

    with pytest.raises(UsageError, match="it ran on stand-in assets"):
        rp.sweep(**SWEEP, seeds="0-1", output_dir="sweep")
    with pytest.raises(UsageError, match="default runs on stand-in assets, and real does not"):
        rp.sweep(**SWEEP, seeds="0", config={"real": {}}, output_dir="sweep")
    assert rp.load_sweep("sweep").configs == sweep.configs


def test_a_new_sweep_may_not_mix_them():
    with pytest.raises(UsageError, match="a runs on stand-in assets, and b does not"):
        SweepSpec.of({**SWEEP, "config": {"a": {"props": True}, "b": {}}})
