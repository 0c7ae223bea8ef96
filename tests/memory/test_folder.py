"""The memory: what a planner is told of it, and that writers lose nothing of each other's."""

import subprocess
import sys
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb._util import files
from rpent_nb.memory import folder as memory_files
from tests.helpers import STUB, coder, planner, scripted, write

NOTE = "memory/task-specific/stub_basket_t0.md"

# The real tools, on as much of an episode as they need, so that a process starts in a moment.
WRITER = """
import sys, threading
from pathlib import Path
from types import SimpleNamespace as Some
from rpent_nb.episode.builtin_tools import FileTools
from rpent_nb.errors import ToolError
from rpent_nb.config.options import Options

def work(name):
    episode = Some(is_dry_run=False, branch=[])
    folders = {"guides_dir": Path("guides"), "output_dir": Path(name)}
    tools = FileTools(Some(episode=episode, options=Options(memory_dir="memory"), **folders))
    for n in range(15):
        tools.write_text_file("memory/global/added.md", f"{name}-{n}", append=True)
        while True:
            read = tools.read_text_file("memory/count.md")
            result, arguments = Some(error=None, data=dict(read)), {"path": read.path}
            episode.branch[:] = [Some(tool="read_text_file", arguments=arguments, result=result)]
            try:
                tools.write_text_file(read.path, f"{read.content}{name}-{n}\\n")
                break
            except ToolError:
                pass

print(flush=True), input()
for thread in "ab":
    threading.Thread(target=work, args=(sys.argv[1] + thread,)).start()
"""


@pytest.fixture
def call(session):
    """Makes calls in an episode whose memory does not exist yet."""
    return session._dispatcher(memory_dir="memory").dispatch


def test_a_lesson_reaches_the_next_run(session):
    first = session.prompts(memory_dir="new/memory").system
    assert all(place in first for place in (NOTE, "task-family/stub_basket.md", "append"))
    assert not Path("new").exists()

    def learn(toolkit):
        assert toolkit.dispatch("list_dir", path="memory").data["entries"] == []
        for path, text in [(NOTE, "Grasp low."), ("memory/MEMORY.md", "- Bottles tip over.")]:
            toolkit.dispatch("write_text_file", path=path, content=text, append=True)
        listed = toolkit.dispatch("list_dir", path="memory").data["entries"]
        assert listed == ["MEMORY.md", "task-specific/"]

    assert session.run(planner=planner(learn), memory_dir="new/memory").planner_error is None
    write("new/memory/global/arm.md", "")
    write("new/memory/task-specific/stub_basket_t3.md", "")
    second = session.prompts(memory_dir="new/memory", memory_access="read").system
    assert f"- `{NOTE}`\n- `memory/global/arm.md`\n\nWrite nothing there" in second
    assert second.endswith("\n\n- Bottles tip over.")


def test_a_missing_memory_is_pointed_out_when_no_model_will_write_it(session):
    replayer = scripted()
    replayer.reads = frozenset()
    with pytest.warns(UserWarning, match=r"no memory in .*memroy yet"):
        session.run(planner=replayer, memory_dir="memroy")


def test_a_note_is_replaced_only_by_somebody_who_knows_what_it_says(call):
    def refused():
        with pytest.raises(rp.ToolError, match="text that you have not read"):
            call("write_text_file", path=NOTE, content="Mine.")

    write(NOTE, "").write_bytes("Théirs.\r\n".encode("utf-16"))
    refused()
    call("write_text_file", path=NOTE, content="Added.", append=True)
    refused()
    assert call("read_text_file", path=f"./{NOTE}").data["content"] == "Théirs.\nAdded."
    call("write_text_file", path=NOTE, content="One.\r\n")
    call("write_text_file", path=NOTE, content="Two.", append=True)
    call("write_text_file", path=NOTE, content="Three.")
    write(NOTE, "Three.\nTheirs again.")
    refused()
    assert Path(NOTE).read_text() == "Three.\nTheirs again."


def test_code_can_read_a_note_and_replace_it(session):
    write(NOTE, "Old.")
    code = f"robo.write_text_file({NOTE!r}, robo.read_text_file({NOTE!r}).data['content'] + '!')"
    session.run(**coder(code), memory_dir="memory", no_images=True)
    assert Path(NOTE).read_text() == "Old.!"


def test_the_lock_and_the_size_limit_hold(call, monkeypatch):
    call("write_text_file", path=NOTE, content="x" * 99_999)
    with pytest.raises(rp.ToolError, match="would have 100,001 bytes"):
        call("write_text_file", path=NOTE, content="x", append=True)
    with pytest.raises(rp.ToolError, match="out of bounds"):
        call("write_text_file", path=f"memory/{files.LOCK}", content="")
    monkeypatch.setattr(memory_files, "_LOCK_WAIT_S", 0.05)
    with (
        memory_files.locked(Path("memory")),
        pytest.raises(rp.ToolError, match="kept the memory locked"),
    ):
        call("write_text_file", path=NOTE, content="")
    assert Path(NOTE).stat().st_size == 99_999


def test_a_rewind_takes_back_an_addition_to_a_scratch_file(session):
    for text in ("one", "two"):
        session.robo.write_text_file("scratch/a", text, append=True)
    assert (session.output_dir / "scratch/a").read_text() == "one\ntwo"
    session.rewind(1)
    assert (session.output_dir / "scratch/a").read_text() == "one"


def test_parallel_processes_and_threads_lose_no_update():
    write("memory/count.md", "")
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, name], **pipes) for name in "xyz"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n"), writer.stdin.close()
    while any(writer.poll() is None for writer in writers):
        files.digest_folder(Path("memory"))  # As a run that begins meanwhile does.
    expected = sorted(f"{p}{t}-{n}" for p in "xyz" for t in "ab" for n in range(15))
    for path in ("memory/global/added.md", "memory/count.md"):
        assert sorted(Path(path).read_text().split()) == expected


def test_a_sweeps_workers_share_a_new_memory_and_get_a_python_vla():
    class Learner(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            steps = toolkit.dispatch("pi0_doubled", prompt="wait", max_chunks=1).data["steps"]
            toolkit.dispatch("write_text_file", path=NOTE, content=f"{steps} steps", append=True)
            toolkit.dispatch("finish", status="stuck")

    options = {"planner": Learner, "vla": lambda observation: [[0] * 7] * 2, "no_images": True}
    memory = {"memory_dir": "memory", "memory_access": "write"}
    sweep = rp.sweep(**STUB | {"seed": "0-2"}, workers=2, quiet=True, **options, **memory)
    assert Path(NOTE).read_text().splitlines() == ["2 steps"] * 3
    assert sweep.records[0].result.options["vla"].endswith("<lambda>")
