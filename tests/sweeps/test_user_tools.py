"""User-defined tools, from a file."""

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from tests.helpers import STUB, scripted, write

MODULE = """
import rpent_nb as rp

def helper():
    return 0.03

@rp.tool(privileged=False)
def rise(robo, times: int = 1):
    "Lift the hand."
    x, y, z = robo.view_env_state().data["hand_xyz"]
    return robo.move_to([x, y, z + times * helper()])
"""
PLANNER = """
import rpent_nb as rp

class Riser(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        error = toolkit.dispatch("rise", times=2).error
        toolkit.dispatch("finish", status="stuck", summary=error or "rose")
"""


def test_a_module_serves_the_cli_and_sweeps(capsys):
    module = write("inputs/rising.py", MODULE)
    assert main(["tools", "--tools", str(module), "--disabled-tools", "grasp,place"]) == 0
    listed = capsys.readouterr().out
    assert ["### rise" in listed, "### helper" in listed, "### place" in listed] == [
        True,
        False,
        False,
    ]
    assert main(["tools", "--tools", "nowhere"]) == 2
    assert "Can't load the tools 'nowhere'" in capsys.readouterr().err

    write("inputs/riser.py", PLANNER)
    toml = "planner = 'riser.py:Riser'\ntools = 'rising.py'\n[with]\n"
    toml += "[without]\ndisabled_tools = 'rise'"
    options = {
        **STUB,
        "config": write("inputs/ablation.toml", toml),
        "output_dir": "s",
        "quiet": True,
    }
    with_it, without = (record.result for record in rp.sweep(**options, workers=1).records)
    assert (with_it.finish_summary, with_it.privileged, with_it.steps > 0) == ("rose", False, True)
    assert "No tool 'rise'" in without.finish_summary
    write(module, MODULE.replace("0.03", "0.04"))
    with pytest.raises(rp.UsageError, match=r"the content of tools .* has changed"):
        rp.sweep(**options)


def test_a_sweep_refuses_a_tool_that_holds_a_session(session):
    def mine():
        return session.success

    with pytest.raises(rp.UsageError, match="take `robo` or `sim` as a parameter"):
        rp.sweep(**STUB, planner=scripted(), tools=[mine])
