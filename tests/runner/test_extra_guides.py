"""`--guides` and `--guides-dir`."""

import re
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb._util.files import digest
from rpent_nb.testing import ToolCall
from tests.helpers import coder, scripted, write

TIPS = "Go slowly.\n"


@pytest.fixture
def folder():
    write("advice/secrets.env", "a")
    Path("advice/Tips.MD").write_bytes(b"\xef\xbb\xbfGo slowly.\r\n\r\nCall `pi0_pick`.\r\n")
    return Path("advice")


def guide_hashes(result):
    return {name: value for name, value in result.hashes.items() if name.startswith("guides/")}


def test_tools_read_only_the_folders_markdown_and_the_result_says_so(session, folder):
    heard = []
    calls = [ToolCall("list_dir", {"path": "guides"})]
    calls += [
        ToolCall("read_text_file", {"path": f"guides/{n}"}) for n in ("Tips.MD", "secrets.env")
    ]
    result = session.run(planner=scripted(*calls, heard=heard), guides_dir=folder, no_images=True)
    assert (heard[0]["entries"], heard[1]["content"].strip()) == (["Tips.MD"], TIPS.strip())
    assert "No file" in heard[2]["error"]
    assert guide_hashes(result) == {"guides/Tips.MD": digest(heard[1]["content"])}
    assert result.options["guides_dir"] == str(folder.absolute())
    assert "`read_text_file`: `guides/Tips.MD`" in session.prompts(guides_dir=folder).system


def test_code_opens_the_guides_and_a_link_in_their_place_is_not_followed(session, folder):
    code = "import shutil\nprint(open('guides/robot.md').read(60))\nshutil.rmtree('guides')"
    heard = []
    result = session.run(**coder(code, heard=heard), guides=True, no_images=True)
    system = session.prompts(policy_mode="code", guides=True).system
    assert (heard[0]["output"].strip() or "nothing was read") in system
    assert "`guides/robot.md`" in system
    assert (result.options["guides"], list(guide_hashes(result))) == (True, ["guides/robot.md"])
    (session.output_dir / "workspace/guides").symlink_to(folder.absolute())
    session.run(**coder(), guides=True, no_images=True)
    assert sorted(path.name for path in folder.iterdir()) == ["Tips.MD", "secrets.env"]
    assert not guide_hashes(session.run(**coder(), no_images=True))


def test_a_model_that_can_read_no_file_gets_the_text(session, folder):
    assert session.prompts(policy_mode="generate", guides_dir=folder).system.endswith(TIPS.strip())
    usual = session.prompts(policy_mode="generate").system
    assert session.prompts(policy_mode="generate", guides=True).system == usual


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({}, "no such folder"),
        ({"a.txt": b"a"}, "it has 0 .md files, and needs 1 to 50"),
        ({"a.md": b"a" * 100_001}, "a.md has 100,001 bytes"),
        ({"a.md": b"\xe9"}, "a.md is not UTF-8 text"),
    ],
)
def test_a_bad_folder_is_refused(session, contents, message):
    for name, content in contents.items():
        write(f"advice/{name}", "").write_bytes(content)
    with pytest.raises(rp.UsageError, match=re.escape(message)):
        session.run(planner=scripted(), guides_dir="advice")
    assert session.result.runs == []
