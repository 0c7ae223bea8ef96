import inspect
import json
import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpent_nb as rp
from rpent_nb.record.cell_result import CellResult
from rpent_nb.sandbox import wire, workspace
from tests.helpers import (
    FINISH,
    STUB,
    cell,
    coder,
    interrupt,
    known_code,
    python,
    run,
    scripted,
    snapshot,
)

MOVE = "robo.set_gripper(1, steps=2)"
CHANNEL = "import gc, socket\nc, = (o for o in gc.get_objects() if type(o) is socket.socket)\n"


def test_a_cell_gives_its_output_and_last_value_and_keeps_its_variables(session):
    result = session.call(
        "python", code="import sys\nx = np.ones(2)\nprint('a', file=sys.stderr)\nx"
    )
    assert result.text == "a\narray([1., 1.])\n[0 robo calls, 0 steps, success: false]"
    assert python(session, "```python\nint(x.sum())\n```").data["value"] == "2"
    assert python(session, "x", "run_program").error == "NameError: name 'x' is not defined"
    python(session, "y = 1", "run_program")
    assert python(session, "'y' in dir(), len(x)").data["value"] == "(False, 2)"
    assert (session.result.sandbox, session.result.intervened) == ("bubblewrap", False)


def test_the_code_has_the_robo_that_people_have(session):
    code = (
        "import inspect\n{n: list(inspect.signature(m).parameters) for n, m in vars(robo).items()}"
    )
    ours = {name: list(inspect.signature(m).parameters) for name, m in vars(session.robo).items()}
    assert python(session, code).data["value"] == repr(ours)
    expected = session.preview("move_to", xyz=[0, 0, 0.3], max_steps=3)
    moved = python(
        session, "r = robo.move_to(np.array([0, 0, 0.3]), max_steps=np.int64(3))\nr.data"
    )
    assert moved.data["value"] == repr(expected.data)
    sums = int(expected.images["wrist"].sum()), float(np.nansum(expected.images.depth("wrist")))
    code = "int(r.images['wrist'].sum()), float(np.nansum(r.images.depth('wrist')))"
    assert python(session, code).data["value"] == repr(sums)
    caught = python(session, "try: robo.move_to([0])\nexcept ToolError as e: print(e)")
    assert session.trace[-1].result.error in caught.text
    assert "Did you mean move_to?" in python(session, "robo.moveto").error
    assert "Give point=" in python(session, "robo.segment('milk')").error
    assert "Open or close the fingers" in python(session, "help(robo.set_gripper)").text


def test_calls_stand_under_their_cell_in_the_trace_and_on_disk(session):
    result = session.run(**coder(known_code(0, 3), known_code(3)))
    assert (result.environment_success, result.intervened, result.planner.turns) == (True, False, 3)
    cells = [None, 0, 0, 0, None, 4, 4, 4, 4, None]
    lines = [json.loads(line) for line in (session.output_dir / "trace.jsonl").open()]
    assert [line["id"] for line in lines] == [0, 1, 2, 3, 0, 4, 5, 6, 7, 8, 4, 9]
    latest = {line["id"]: line for line in lines}.values()
    assert [line["cell"] for line in latest] == [call.cell for call in session.trace] == cells
    saved = rp.load(session.output_dir)
    assert [call.result.text for call in saved.trace] == [c.result.text for c in session.trace]
    assert saved.trace[4].result.text.endswith("steps, success: true]")
    assert saved.trace.to_dataframe()["cell"].dropna().tolist() == [1] * 3 + [5] * 4
    assert [m.tool for m in saved.transcript if m.role == "tool"] == ["python", "python", "finish"]


BAD = {
    "syntax": ("def f(:", "SyntaxError: invalid syntax"),
    "null": ("\0", "null bytes"),
    "exception": (f"{MOVE}\ndef f(): 1 / 0\nf()", "ZeroDivisionError: division by zero"),
    "recursion": (f"{MOVE}\ndef f(): f()\nf()", "RecursionError"),
    "loop": (f"{MOVE}\nwhile True: pass", "past its limit of 1 s"),
    "sleep": (f"{MOVE}\nimport time; time.sleep(1e6)", "past its limit of 1 s"),
    "loop in C": (f"{MOVE}\nsum(range(10**15))", "past its limit of 1 s"),
    "stubborn": (f"{MOVE}\nimport signal; signal.signal(14, 1)\nwhile 1: 0", "past its limit"),
    "calls": (f"while True: {MOVE}", "limit of 3 robo calls"),
    "allocation": (f"{MOVE}\nbig = np.ones(10**11)", "more than its 256 MB"),
    "flood": (f"{MOVE}\nwhile True: print('x' * 999)", "printing over 1,000,000"),
    "raw flood": (f"{MOVE}\nimport os\nwhile 1: os.write(1, b'x' * 2**16)", "printing over"),
    "long error": (f"{MOVE}\nraise ValueError('x' * 10**7)", "ValueError: xxx"),
    "bad repr": (f"{MOVE}\nclass A: __repr__ = None\nA()", "TypeError"),
    "exit": (f"{MOVE}\nexit()", "To end the episode, call finish"),
    "input": (f"{MOVE}\ninput('?')", "input() has nobody to answer"),
    "hard exit": (f"{MOVE}\nimport os; os._exit(3)", "crashed (exit status 3)"),
    "segfault": (f"{MOVE}\nimport ctypes; ctypes.string_at(0)", "crashed (SIGSEGV)"),
    "junk": (f"{MOVE}\n{CHANNEL}c.send(b'junk' * 9)", "malformed message"),
    "big file": (f"{MOVE}\nopen('a', 'w').truncate(2**30)", "File too large"),
    "big call": (f"{MOVE}\nrobo.list_dir('x' * 2**21)", "arguments may take"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_code_gets_a_short_error_and_the_episode_goes_on(session, name):
    (code, words), heard = BAD[name], []
    limits = {"code_max_calls": 3, "code_memory_mb": 256}
    limits["code_timeout_s"] = 1 if "past its limit" in words else 60
    result = session.run(**coder(f"kept = 7; {MOVE}", code, "kept", heard=heard), **limits)
    assert words in heard[1]["error"]
    assert len(heard[1]["error"]) <= 1000
    assert len(CellResult(heard[1]).text) <= 20_000
    assert (heard[2]["value"], heard[2].get("notice")) == ("7", None)
    assert result.termination_reason == "finish"
    assert result.steps == 2 + 2 * (3 if name == "calls" else MOVE in code)
    assert rp.load(session.output_dir).trace[2].result.data == heard[1]


def test_a_traceback_has_the_codes_own_lines_and_no_others(session):
    python(session, "def grasp():\n    robo.set_gripper(5)")
    text = python(session, "print('so far')\ngrasp()").text
    text = re.sub(r"\n +[~^]+(?=\n)", "", text)  # Python 3.13 underlines each call.
    assert text.startswith('so far\nTraceback (most recent call last):\n  File "<cell 2>", line 2')
    assert 'File "<cell 1>", line 2, in grasp\n    robo.set_gripper(5)\nToolError: set_gr' in text
    assert text.count("File") == 2
    assert "    x = = 1\n        ^\nSyntaxError" in python(session, "x = = 1").text


def test_nothing_from_the_sandbox_is_unpickled(session, tmp_path):
    class Planted:
        def __reduce__(self):
            return open, (str(tmp_path / "planted"), "w")

    data = pickle.dumps(Planted())
    result = python(session, f"{CHANNEL}c.send({wire.HEADER.pack(len(data), 0) + data!r})")
    assert "malformed message" in result.error
    assert not (tmp_path / "planted").exists()


def test_a_full_workspace_stops_the_code_and_can_be_emptied(session, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_ENTRIES", 50)
    assert "50 files" in python(session, "for n in range(10**9): open(str(n), 'w').close()").error
    assert not python(session, "import os\nfor name in os.listdir(): os.remove(name)").error


@given(st.text(max_size=300), st.integers(0, 300))
def test_clipping_keeps_to_its_limit_and_keeps_both_ends(text, limit):
    short = wire.clip(text, limit)
    assert len(short) <= limit
    assert limit < 60 or (short[:5], short[-5:]) == (text[:5], text[-5:])


def test_long_output_is_cut_in_the_middle(session):
    result = python(session, "print('first', 'x' * 90_000, 'last')\n'y' * 90_000 + 'value'")
    assert (result.error, 19_900 < len(result.text) <= 20_000) == (None, True)
    assert result.text.startswith("first")
    assert "value'\n[0 robo calls" in result.text


@pytest.mark.parametrize(
    ("images", "counts"),
    [("on-motion", [2, 0, 2, 3]), ("on-demand", [0, 0, 2, 1]), ("none", [0] * 4)],
)
def test_images_come_as_the_option_says(session, images, counts):
    codes = (MOVE, "1", "robo.view_env_state()", f"{MOVE}\nshow(np.eye(40))")
    _, requests = run(
        session, [*map(cell, codes), FINISH], arm="cells", images=images, image_size=64
    )
    assert np.diff([len(request.images) for request in requests]).tolist() == counts
    assert len(requests[0].images) == 2 * (images != "none")
    for trace in (session.trace, rp.load(session.output_dir).trace):
        shown = trace[-3].result.images
        assert len(shown) == counts[-1]
        assert not shown or (shown["shown1"][..., 0] == np.eye(40) * 255).all()


def test_finish_in_a_cell_ends_the_code_and_the_run(session):
    result = session.run(**coder(f"print('a')\nrobo.finish('failure', 'why')\n{MOVE}", "1"))
    assert (result.finish_status, result.finish_summary, result.steps) == ("failure", "why", 0)
    assert session.trace[0].result.text == "a\n[1 robo call, 0 steps, success: false]"


def test_programs_are_counted_and_other_tools_are_refused(session):
    heard, program = [], cell(MOVE, "run_program").calls[0]
    others = (cell("1").calls[0], rp.testing.ToolCall("release"))
    session.run(
        planner=scripted(*others, *[program] * 3, heard=heard), arm="program", max_programs=2
    )
    assert ["Choose from: run_program, finish." in data["error"] for data in heard[:2]] == [
        True
    ] * 2
    assert [data.get("steps") for data in heard[2:5]] == [2, 2, None]
    assert heard[4]["error"] == "No program is left: the limit is 2. Call finish."


@pytest.mark.parametrize(
    "ending",
    ["", "run(robo)", "if __name__ == '__main__':\n    run(robo)", "def m(): run(robo)\nm()"],
)
def test_a_programs_run_is_called_once(session, ending):
    result = python(session, f"def run(robo):\n    {MOVE}\n{ending}", "run_program")
    assert (result.error, result.data["calls"]) == (None, 1)


def test_ground_truth_in_a_cell_marks_the_run():
    with rp.Session(**STUB, perception="sim") as session:
        assert not session.run(**coder("1")).privileged
        assert session.run(**coder("robo.list_objects()"), image_size=64).privileged


def test_the_runs_limits_hold_inside_a_cell(session):
    python(session, "'The sandbox has started before the clock does.'")
    result = session.run(**coder(f"{MOVE}\nwhile True: pass"), planner_timeout_s=2)
    assert (result.termination_reason, result.steps) == ("timeout", 2)
    assert session.trace[1].result.data["stopped_by"] == "interrupted"
    result = session.run(**coder(f"while True: {MOVE}"), max_episode_steps=7)
    assert (result.termination_reason, result.steps) == ("episode_steps", 7)


def test_an_interrupt_ends_a_persons_cell(session):
    python(session, "kept = 1")
    interrupt(lambda: python(session, "kept = 2\nwhile True: pass"))
    assert session.trace[-1].result.data["stopped_by"] == "interrupted"
    assert python(session, "kept").data["value"] == "1"


def test_a_preview_runs_the_code_and_changes_nothing(session):
    python(session, "n = 4; open('a', 'w').write('old')")
    before = snapshot(session)
    code = "print(open('a').read()); open('a', 'w'); n += 1; r = robo.set_gripper(1, n)"
    preview = session.preview("python", code=code)
    assert preview.text == "old\n[1 robo call, 5 steps, success: false]"
    assert (preview.hand_path.shape, snapshot(session), len(session.trace)) == ((6, 3), before, 1)
    assert python(session, "n, open('a').read()").data["value"] == "(4, 'old')"


def test_the_prompt_has_every_method_and_the_limits(session):
    system = session.prompts(arm="cells", code_max_calls=17, perception="sim").system
    assert "robo.set_gripper(gripper: float, steps: int = 5)\n    Open or close" in system
    assert all((f"robo.{name}(" in system) == t.listed for name, t in session.tools.items())
    assert "Keys of data: hand_xyz" in system
    assert "17 `robo` calls" in system
    assert "by name" not in session.prompts(arm="program").system
