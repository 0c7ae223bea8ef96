"""The tutorials go on, whichever of the buttons that they invite the reader to use were pressed."""

import nbformat
import pytest

from rpent_nb.cli.lab import TUTORIALS
from rpent_nb.widgets import Controls
from tests.helpers import wait_until


class Reader:
    """Runs a tutorial's cells without displaying anything, and presses its panel's buttons."""

    def __init__(self, number, shell, open_controls):
        [path] = TUTORIALS.glob(f"{number}_*.ipynb")
        cells = nbformat.read(path, 4).cells
        self.cells = [cell.source for cell in cells if cell.cell_type == "code"]
        self.shell, self._open_controls, self._hands = shell, open_controls, None

    @property
    def s(self):
        return self.shell.user_ns["s"]

    def run(self, *markers):
        """Run the first cell that holds each of these texts."""
        for marker in markers:
            source = next(cell for cell in self.cells if marker in cell)
            exec(self.shell.transform_cell(source), self.shell.user_ns)

    def press(self, name):
        """Press a button, and wait until the run is held again or has ended."""
        self._hands = self._hands or self._open_controls(self.s)
        run = self.s.latest_run
        before = run and run.pending
        self._hands.press(name)
        if name == "Start paused":
            wait_until(lambda: (now := self.s.latest_run) and now.pending)
        else:
            wait_until(lambda: run.done or run.pending not in (None, before))

    def start_flash_paused(self):
        self._hands = self._hands or self._open_controls(self.s)
        self._hands.set("Planner", "flash")
        self.press("Start paused")


@pytest.fixture
def read(shell, opened, hands_on):
    yield lambda number: Reader(number, shell, lambda s: hands_on(opened(Controls, s)))
    if session := shell.user_ns.pop("s", None):
        session.close()


def test_the_first_tutorial_moves_the_robot_under_a_panel_on_its_first_screen():
    title, first = nbformat.read(TUTORIALS / "01_quickstart.ipynb", 4).cells[:2]
    lines = first.source.splitlines()
    assert lines[-2:] == ["display(s)", "result = s.run(**model)"]
    # At 1280 x 720, JupyterLab has room above the cameras for this much, and no more.
    assert (len(title.source) <= 125, len(lines) <= 7) == (True, True)


@pytest.mark.slow
def test_stepping_goes_on_after_the_buttons(read, capsys):
    reader = read("04")
    stepping = ("run.step()", "%rpent resume", "clear_breakpoints")
    reader.run("REAL_MODEL = None", "paused=True")
    reader.press("Step")
    reader.run(stepping[0])
    reader.press("Resume")
    reader.run(*stepping)
    printed = capsys.readouterr().out
    assert "put_down(" in printed
    assert printed.count("The run has ended: solved") == 2

    reader.start_flash_paused()
    reader.run("run.edit(")
    reader.start_flash_paused()
    reader.run("s.robo.pick_up(", "run.reject(")
    assert "A person rejected this call" in capsys.readouterr().out

    for button in ("Reject", "Stop"):
        reader.s.reset()
        variables = reader.shell.user_ns
        variables["run"] = reader.s.start(**variables["model"], paused=True)
        variables["run"].next()
        reader.press(button)
        reader.run(*stepping)
        assert capsys.readouterr().out.count("The run has ended: not solved") == 2


@pytest.mark.slow
def test_driving_and_branching_go_on_after_a_run_was_started_in_the_panel(read, capsys):
    reader = read("02")
    reader.run("rp.Session(")
    reader.s.reset(seed=1)  # "New episode"
    reader.start_flash_paused()
    reader.run("Picked up?")
    assert (reader.s.result.seed, reader.s.success) == (0, True)
    reader.s.close()

    reader = read("05")
    reader.run("REAL_MODEL = None", "rp.Session(", "s.rewind(1)")
    reader.s.fork(0, paused=True, planner="flash")  # "Fork here"
    reader.run("run.fork(", "s.checkout(")
    assert capsys.readouterr().out.endswith("2 calls, solved: True\n")
