import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb._util import files
from rpent_nb.cli import main
from rpent_nb.config.options import Options
from rpent_nb.errors import SetupError, UsageError
from rpent_nb.memory.hub import with_published_memory
from rpent_nb.testing import call
from tests.helpers import FINISH, STUB, run
from tests.hub import REPO, published_memory, stand_in_hub

GPT5, ASTRA = "GPT_5.5_xhigh", "GPT_6_astra_low"
MANIFEST, LESSONS = "libero/manifest.json", f"libero/{GPT5}/global/lessons.md"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("RPENT_CACHE_DIR", str(tmp_path / "cache"))
    with stand_in_hub(tmp_path) as hub:
        hub.commit = hub.publish(published_memory())
        yield hub


def fetch(**keywords):
    return with_published_memory({"memory_profile": "hf", "model": "openai:gpt-5.5"} | keywords)


def lessons(found):
    return (found["memory_dir"] / "global/lessons.md").read_text().strip()


def sync(*words):
    return main(["memory", "sync", *words])


def test_a_run_reads_it_but_cannot_write_and_cites_the_commit(hub):
    note = "memory/global/lessons.md"
    script = [call("read_text_file", path=note), call("write_text_file", path=note, content="")]
    with rp.Session(**STUB) as s:
        result, requests = run(s, [*script, FINISH], memory_profile="hf", memory_version=ASTRA)
        read, written, _ = (one.result for one in s.trace)
    assert f"# The memory of {ASTRA}" in requests[0].system
    assert read.data["content"] == "Look before you grasp.\n"
    assert "out of bounds" in written.error
    cited = rp.load(result.output_dir).result.options
    assert (cited["memory_repo"], cited["memory_version"]) == (f"{REPO}@{hub.commit}", ASTRA)


def test_only_the_chosen_version_is_fetched_as_plain_files_and_pinned(hub):
    found = fetch()
    folder = found.pop("memory_dir")
    assert found == {
        "model": "openai:gpt-5.5",
        "memory_profile": "hf",
        "memory_repo": f"{REPO}@{hub.commit}",
        "memory_version": GPT5,
        "memory_access": "read",
    }
    assert sorted(hub.downloads) == [f"libero/{GPT5}/MEMORY.md", LESSONS, MANIFEST]
    assert (folder / "MEMORY.md").read_text() == f"# The memory of {GPT5}\n"
    assert not any(path.is_symlink() for path in folder.rglob("*"))


def test_its_own_result_needs_no_network_even_when_the_folder_was_sent_elsewhere(hub, tmp_path):
    found = fetch()
    hub.requests.clear()
    assert with_published_memory(found) == found
    sent = found | {"memory_dir": shutil.copytree(found["memory_dir"], tmp_path / "worker")}
    shutil.rmtree(tmp_path / "cache")
    assert with_published_memory(sent) == sent
    assert hub.requests == []
    (tmp_path / "worker/MEMORY.md").write_text("Not what was published.")
    with pytest.raises(UsageError, match="or --memory-dir, not both"):
        with_published_memory(sent)
    assert with_published_memory(found | {"memory_version": ASTRA})["memory_version"] == ASTRA


def test_without_the_flags_nothing_changes(hub, monkeypatch):
    monkeypatch.setenv("RPENT_MEMORY_HF_REPO", REPO)
    for keywords in ({"seed": 1}, {"memory_version": "auto", "memory_dir": "mine"}):
        assert with_published_memory(keywords) == keywords
    assert hub.requests == []


def test_local_reads_rpents_default_folder(tmp_path):
    with pytest.warns(UserWarning, match="no memory/libero yet, so this run has no memory"):
        assert with_published_memory({"memory_profile": "local", "seed": 1}) == {"seed": 1}
    (tmp_path / "memory/robocasa").mkdir(parents=True)
    assert with_published_memory({"memory_profile": "local", "robot": "robocasa"}) == {
        "memory_profile": "local",
        "robot": "robocasa",
        "memory_dir": tmp_path / "memory/robocasa",
        "memory_access": "read",
    }
    own = {"memory_profile": "local", "memory_dir": tmp_path / "mine", "memory_access": "write"}
    assert with_published_memory(own) == own


def test_auto_follows_the_model(hub, monkeypatch):
    monkeypatch.setenv("CODEX_MODEL", "gpt-6-astra")
    for keywords, version in [
        ({"model": "openai-chat:openai/GPT-6-astra"}, ASTRA),
        ({"model": None, "planner": "codex"}, ASTRA),
        ({"model": "gpt-6-astra", "planner": "flash"}, GPT5),
        ({"model": "gpt-6-astra", "robot": "robocasa"}, "GPT_6_astra_high"),
        ({"model": "gpt-6-astra", "memory_version": "gpt_5.5_XHIGH"}, GPT5),
    ]:
        assert fetch(**keywords)["memory_version"] == version
    with pytest.warns(UserWarning, match=f"made with 'sonnet', so {GPT5} is used"):
        assert fetch(model="sonnet")["memory_version"] == GPT5


def test_other_datasets_revisions_and_layouts(hub, monkeypatch):
    hub.publish({"libero/global/lessons.md": b"Flat."}, "lab/notes", "release/v1")
    found = fetch(memory_repo="https://huggingface.co/datasets/lab/notes@release/v1")
    assert (lessons(found), found["memory_version"]) == ("Flat.", "unversioned")
    assert with_published_memory(found) == found
    efforts = {f"libero/m_{effort}/MEMORY.md": b"" for effort in ("high", "low")}
    hub.publish(efforts, "lab/notes")
    monkeypatch.setenv("RPENT_MEMORY_HF_REPO", "lab/notes")
    assert fetch(model="m", reasoning_effort="low")["memory_version"] == "m_low"
    with pytest.raises(UsageError, match="chooses from: m_high, m_low"):
        fetch()
    hub.publish(published_memory("Newer."))
    assert lessons(fetch(memory_repo=REPO)) == "Newer."
    assert lessons(fetch(memory_repo=f"{REPO}@{hub.commit.upper()}")) == "Look before you grasp."


@pytest.mark.parametrize("outage", ["offline", "down"])
def test_without_the_hub_only_what_was_fetched_serves(hub, monkeypatch, tmp_path, outage):
    hub.publish(published_memory("Other."), branch="other")
    found = fetch()
    if outage == "offline":
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    hub.is_down = outage == "down"
    shutil.rmtree(tmp_path / "cache")
    assert fetch() == found
    with pytest.raises(SetupError, match=f"Can't fetch the memory of {REPO}@other, and it is not"):
        fetch(memory_repo=f"{REPO}@other")
    if outage == "offline":  # Otherwise the client tries again for a while.
        with pytest.raises(SetupError, match="not in the cache: HF_HUB_OFFLINE is set"):
            fetch(memory_version=ASTRA)


def test_a_private_dataset_takes_the_clients_token(hub, monkeypatch):
    hub.token = "fake-token-00"
    with pytest.raises(UsageError, match=f"No dataset {REPO} is open to you"):
        fetch()
    monkeypatch.setenv("HF_TOKEN", hub.token)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    assert fetch()["memory_version"] == GPT5


def test_changed_copies_are_mended_and_nothing_is_lost(hub, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        (folder,) = {found["memory_dir"] for found in pool.map(lambda _: fetch(), range(3))}
    (folder / "mine.md").write_text("Mine.")
    next(tmp_path.glob(f"huggingface/hub/*/snapshots/*/{LESSONS}")).write_text("Rotten.")
    with pytest.warns(UserWarning, match="was changed, so it is made again"):
        assert lessons(fetch()) == "Look before you grasp."
    (kept,) = (tmp_path / "cache").rglob("mine.md")
    assert not kept.is_relative_to(folder)


def manifest(listed, **more):
    return json.dumps({"versions": {GPT5: {"files": listed}}, **more}).encode()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({MANIFEST: b'{"versions": '}, "manifest.json in .* is not valid JSON"),
        ({MANIFEST: b'{"versions": []}'}, "is damaged: versions"),
        ({MANIFEST: manifest([], schema_version=9)}, "schema_version 9, not 1. Upgrade"),
        ({MANIFEST: b'{"versions": {}}'}, f"does not list {GPT5}"),
        ({MANIFEST: manifest({"../../x.md": "0"})}, "a path that leaves its folder: '../../x.md'"),
        ({f"libero/{GPT5}/../../../x.md": b""}, "a path that leaves its folder"),
        ({f"libero/{GPT5}/extra.md": b""}, "'extra.md' is not listed"),
        ({LESSONS: None}, "'global/lessons.md' is missing"),
        ({LESSONS: b"Edited."}, "lessons.md' in .* does not have the checksum"),
    ],
)
def test_a_damaged_dataset_is_refused(hub, tmp_path, changes, message):
    hub.publish({p: c for p, c in (published_memory() | changes).items() if c is not None})
    with pytest.raises(UsageError, match=message):
        fetch()
    assert not (tmp_path / "cache").exists()


def test_a_manifest_may_have_a_byte_order_mark_and_a_huge_memory_is_not_begun(hub):
    dataset = published_memory()
    hub.publish(dataset | {MANIFEST: b"\xef\xbb\xbf" + dataset[MANIFEST] + b"\r\n"})
    hub.sizes[LESSONS] = 2**30
    with pytest.raises(UsageError, match="the limits are 20,000 and 268,435,456"):
        fetch()
    assert hub.downloads == []
    assert fetch(memory_version=ASTRA)["memory_version"] == ASTRA


def test_wrong_names_and_conflicts(hub):
    for keywords, message in [
        ({"memory_repo": "nobody/nothing"}, "No dataset nobody/nothing is open to you"),
        ({"memory_repo": f"{REPO}@v9"}, "has no revision 'v9'"),
        ({"memory_repo": f"{REPO}@{'0' * 40}"}, "has no revision '0000"),
        ({"memory_version": "GPT_4"}, f"No memory version 'GPT_4'.*auto, {GPT5}, {ASTRA}"),
        ({"robot": "robosuite"}, "has no memory for robosuite"),
        ({"memory_dir": "mine"}, "Give --memory-profile hf or --memory-dir, not both"),
        ({"memory_access": "write"}, "read-only memory, and --memory-access write needs"),
        ({"explore": True}, "read-only memory, and --explore needs"),
        ({"memory_profile": "local", "memory_repo": REPO}, "--memory-repo is for"),
        ({"memory_profile": "local", "memory_version": GPT5}, "--memory-version is for"),
        ({"memory_profile": "cloud"}, "'cloud'.*'hf' or 'local'"),
    ]:
        with pytest.raises(UsageError, match=message):
            fetch(**keywords)
    assert hub.downloads == []


def test_spellings_of_a_dataset():
    for typed in ("a/b@v1", " 'hf://datasets/a/b@v1' ", "huggingface.co/datasets/a/b/tree/v1/"):
        assert Options.build(memory_repo=typed).memory_repo == "a/b@v1"
    for typed in ("b", "a/b@", "../b", "a/b@../c", "https://example.org/datasets/a/b"):
        with pytest.raises(UsageError, match=f"'{typed}' is no Hugging Face dataset"):
            Options.build(memory_repo=typed)
    with pytest.raises(UsageError, match="that is no Hugging Face dataset") as caught:
        Options.build(memory_repo="https://me:fake-token-00@huggingface.co/datasets/a/b")
    assert "fake-token" not in str(caught.value)


def test_sync_prints_the_folder_and_copies_to_a_new_one(hub, capsys, tmp_path):
    assert sync("--memory-version", ASTRA) == 0
    cached = Path(capsys.readouterr().out.strip())
    hub.publish(published_memory("Newer."))
    words = ("--model", "gpt-6-astra", "--revision", hub.commit, "--output-dir", "new/memory")
    assert sync(*words) == 0
    printed = capsys.readouterr()
    assert printed.out == f"{tmp_path / 'new/memory'}\n"
    assert f"--memory-repo {REPO}@{hub.commit} --memory-version {ASTRA}" in printed.err
    assert files.digest_folder(tmp_path / "new/memory") == files.digest_folder(cached)
    assert sync(*words) == 2
    assert "new/memory exists already" in capsys.readouterr().err
    assert sync("--memory-repo", f"{REPO}@main", "--revision", "main") == 2
    assert "not both" in capsys.readouterr().err
