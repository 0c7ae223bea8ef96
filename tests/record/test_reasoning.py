"""A model's messages and visible reasoning reach every place that shows its run."""

from pathlib import Path

import nbformat

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.testing import Reply
from tests.helpers import FINISH, STUB_FLAGS, cell, grip, run_strictly, strict_server

NOTE = "The hand is <b>open</b>.\nimport os"


def test_claudes_notes_reach_a_held_call_a_saved_view_and_both_exports(session):
    script = [Reply("Closing.", [grip(1)], thinking=NOTE), FINISH]
    with strict_server(script, "anthropic") as server:
        run = session.start(**server.options(), paused=True, image_size=32)
        held = run.next(60)
        run.resume()
        run.wait(60)
    assert (held.reasoning, held.text) == (NOTE, "Closing.")
    saved = rp.load(session.output_dir)
    for html in (held._repr_html_(), saved._repr_html_(), session._repr_html_()):
        assert "The hand is &lt;b&gt;open" in html
        assert "Closing." in html
    comments = "# Reasoning: The hand is <b>open</b>. import os\n# Closing.\nrobo.set_gripper("
    assert comments in saved.export("run.py").read_text()
    cells = nbformat.read(saved.export("run.ipynb"), 4).cells
    assert any(comments in one.source for one in cells)


def test_the_reasoning_of_a_reply_with_no_call_is_kept_too(session):
    script = [Reply("Hm.", thinking="First."), Reply(calls=[grip(1)], thinking="Second."), FINISH]
    run_strictly(session, script, "deepseek", no_images=True)
    script = session.export("run.py").read_text()
    assert "# Reasoning: First.\n# Hm.\n# Reasoning: Second.\n" in script


def test_the_episodes_notebook_quotes_it_as_text(session):
    script = [Reply("Closing.", cell("robo.release()").calls, thinking=NOTE), FINISH]
    run_strictly(session, script, "anthropic", policy_mode="code", image_size=32)
    cells = nbformat.read(session.output_dir / "episode.ipynb", 4).cells
    [quoted] = [one.source for one in cells if "Reasoning" in one.source]
    assert quoted.startswith("> Reasoning: The hand is ")
    assert quoted.endswith("\n> import os\n\nClosing.")
    assert "<b>" not in quoted


def test_the_terminal_shows_it(capsys):
    with strict_server([Reply("Done.", FINISH.calls, thinking="It is far.")], "vllm") as server:
        access = ["--base-url", server.url, "--api-key", server.api_key, "--model", "openai-chat:m"]
        assert main([*STUB_FLAGS, *access, "--no-images", "--out", "run"]) == 0
    assert "It is far." in "".join(capsys.readouterr())
    assert "It is far." in Path("run/transcript.jsonl").read_text()
