"""`episode.ipynb`, and that running it gives the episode again."""

from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.magics.robo import run_cell
from rpent_nb.magics.steering import Steering
from rpent_nb.testing import Reply
from tests.helpers import FINISH, cell, coder, known_code, run, snapshot, write

LOOP = "for n in (1, 2, 3): robo.set_gripper(1, n)"


def read(session):
    notebook = nbformat.read(session.output_dir / "episode.ipynb", 4)
    nbformat.validate(notebook)
    return notebook


@pytest.mark.slow
def test_it_holds_the_episode_and_solves_the_task_again_in_a_kernel(session):
    words = "I <img src=x> see ![it](http://127.0.0.1/a.png)."
    script = [
        Reply(words, cell("z = 0.3 + np.random.rand() / 1000\nprint('z is set')").calls),
        cell(f"{known_code(0, 3)}\n1 / 0"),
        cell("robo.move_to([-0.2, -0.08, z])\nimport os; os._exit(1)"),
        cell(known_code(4) + "\nprint(z > 0.3)"),
        FINISH,
    ]
    result, _ = run(session, script, "chat", arm="cells", image_size=64)
    notebook = read(session)
    assert notebook.cells[2].source == "I &lt;img src=x> see ![it]\\(http://127.0.0.1/a.png)."
    cells = [one for one in notebook.cells if one.source.startswith("%%robo\n")]
    assert [one.source[7:] for one in cells] == [r.calls[0].arguments["code"] for r in script[:4]]
    assert [len(one.outputs) for one in cells] == [1, 3, 3, 3]
    assert "image/jpeg" in cells[1].outputs[1].data
    recorded = ["".join(out.get("text", "") for out in one.outputs) for one in cells]

    nbclient.execute(notebook, timeout=300)
    cells = [one for one in notebook.cells if one.source.startswith("%%robo\n")]
    assert ["".join(out.get("text", "") for out in one.outputs) for one in cells] == recorded
    assert sum("image/jpeg" in out.get("data", ()) for one in cells for out in one.outputs) == 6
    again = rp.load(next(Path("runs").iterdir()))
    assert result.environment_success
    assert again.result.environment_success
    assert np.array_equal(again.actions, rp.load(result.output_dir).actions)


@pytest.fixture
def repeat(session, monkeypatch):
    """Runs the episode's notebook on the same session, and checks that it ends as before."""

    def repeat():
        notebook, before, places = read(session), snapshot(session), len(session.trace)
        session.reset()
        monkeypatch.setattr(rp, "Session", lambda **_: session)
        variables = {}
        for source in (one.source for one in notebook.cells if one.cell_type == "code"):
            line, _, body = source.partition("\n")
            if line.startswith("%%robo"):
                run_cell(Steering(variables), line.split()[1:], body)
            else:
                exec(source.removesuffix("%load_ext rpent_nb"), variables)
        assert (snapshot(session), len(session.trace)) == (before, places)
        return [one.source for one in notebook.cells]

    return repeat


def test_a_cell_that_a_rewind_cut_is_cut_again(session, repeat):
    session.run(**coder(LOOP), no_images=True)
    session.rewind(3)
    session.robo.release()
    session.run(**coder("robo.set_gripper(-1, n)"), no_images=True)
    assert f"%%robo --code-max-calls 2\n{LOOP}" in repeat()


def test_after_an_edit_the_calls_stand_in_for_the_code(session, repeat):
    running = session.start(
        **coder("n = 0", LOOP, "robo.set_gripper(-1, n)"), break_on="set_gripper"
    )
    running.next(60)
    running.edit(steps=8)
    running.clear_breakpoints()
    running.resume()
    running.wait(60)
    sources = repeat()
    assert "%%robo\nn = 0" in sources
    assert f"```python\n{LOOP}\n```" in sources
    assert "robo.set_gripper(gripper=1.0, steps=8)" in sources


def test_so_they_do_where_files_came_from_outside(session, repeat):
    write(session.output_dir / "workspace/helper.py", "STEPS = 4")
    session.run(**coder("import helper; robo.set_gripper(1, helper.STEPS)"))
    assert "robo.set_gripper(gripper=1.0, steps=4)" in repeat()


def test_an_exported_script_has_the_calls_and_none_of_the_code(session):
    session.run(**coder(f"{LOOP}\nprint('''\nimport os''')"))
    lines = session.export("a.py").read_text().splitlines()
    code = [line for line in lines if line and not line.startswith("#")]
    assert code[3:5] == ["robo.view_env_state()", "robo.set_gripper(gripper=1.0, steps=1)"]
    assert len(code) == 9
