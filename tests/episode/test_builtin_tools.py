import pytest

import rpent_nb as rp
from tests.helpers import planner


def test_scratch_and_guides(session):
    assert session.robo.list_dir().data["entries"] == ["guides/", "scratch/"]
    assert session.robo.list_dir("scratch").data["entries"] == []
    session.robo.write_text_file("scratch/a/notes.md", "größe")
    assert session.robo.read_text_file("./scratch/a/notes.md").data["content"] == "größe"
    assert session.robo.list_dir("scratch/").data["entries"] == ["a/"]
    assert "# The robot" in session.robo.read_text_file("guides/robot.md").data["content"]


@pytest.mark.parametrize(
    "path",
    ["result.json", "scratch/../result.json", "scratch/link/x", "memory/x", "", "scratch/\0"],
)
def test_files_are_confined(session, tmp_path, path):
    (tmp_path / "x").write_text("canary")
    (session.output_dir / "scratch").mkdir()
    (session.output_dir / "scratch/link").symlink_to(tmp_path)
    for attempt in (path, str(tmp_path / "x")):
        with pytest.raises(rp.ToolError, match="out of bounds"):
            session.robo.read_text_file(attempt)
        with pytest.raises(rp.ToolError, match="out of bounds"):
            session.robo.write_text_file(attempt, "changed")
    assert (tmp_path / "x").read_text() == "canary"


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("guides/robot.md", "", "must lie in: scratch/"),
        ("scratch", "", "is a folder"),
        ("scratch/big", "x" * 100_001, "the limit is 100,000"),
    ],
    ids=["guide", "folder", "big"],
)
def test_refused_writes(session, path, content, message):
    with pytest.raises(rp.ToolError, match=message):
        session.robo.write_text_file(path, content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_memory_reaches_the_prompt_and_the_tools(session, tmp_path, encoding):
    (tmp_path / "Memory.md").write_bytes("Grasp {{ low }}.\r\nÉasy.\r\n".encode(encoding))

    def body(toolkit):
        text = toolkit.dispatch("read_text_file", path="memory/Memory.md").data["content"]
        toolkit.dispatch("write_text_file", path="memory/global/copy.md", content=text)

    result = session.run(planner=planner(body), memory_dir=tmp_path)
    assert (tmp_path / "global/copy.md").read_bytes() == "Grasp {{ low }}.\nÉasy.\n".encode()
    system = rp.load(session.output_dir).transcript[0].text
    assert system.endswith("\n\nGrasp {{ low }}.\nÉasy.")
    assert len(result.hashes["memory"]) == 64
