import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import rpent_nb as rp
from rpent_nb._util.disk_cache import DiskCache, content_hash

A, B, C = map(content_hash, "abc")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RPENT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("RPENT_CACHE_MB", "1")
    return DiskCache()


def test_a_key_depends_on_where_its_parts_end():
    assert content_hash("ab", "c") != content_hash("a", "bc")
    assert content_hash("ab", "c") == content_hash(b"ab", b"c")


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_missing_until_it_is_put_again(cache, damage):
    cache.put([(A, b"content")])
    (file,) = cache.folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert cache.get(A) is None
    cache.put([(A, b"content")])
    assert cache.get(A) == b"content"


def test_an_uncompressed_entry_of_the_first_release_is_missing(cache):
    cache.folder.mkdir()
    (cache.folder / f"{A}.cached").write_bytes(bytes.fromhex(content_hash(A, b"old")) + b"old")
    assert cache.get(A) is None


def test_the_entry_used_longest_ago_goes_first_and_other_files_stay(cache):
    cache.put([(A, os.urandom(400_000)), (B, os.urandom(400_000))])
    (cache.folder / "thesis.pdf").write_bytes(bytes(2**21))
    (cache.folder / ".12-34.partial").write_bytes(b"left by a killed writer")
    for file in cache.folder.iterdir():
        os.utime(file, (1, 1))
    cache.get(A)
    cache.put([(C, os.urandom(400_000))])
    left = {file.name for file in cache.folder.iterdir()}
    assert left == {f"{A}.cached", f"{C}.cached", "thesis.pdf"}


def test_concurrent_writers_never_show_a_reader_half_an_entry(cache):
    contents = [bytes([n]) * 300_000 for n in range(4)]

    def churn(content):
        seen = set()
        for _ in range(30):
            DiskCache().put([(A, content)])
            seen.add(bytes(DiskCache().get(A)))
        return seen

    with ThreadPoolExecutor(4) as pool:
        assert set().union(*pool.map(churn, contents)) <= set(contents)


def test_a_folder_that_cannot_be_written_only_warns(cache):
    cache.folder.write_text("a file is in the way")
    with pytest.warns(UserWarning, match="RPENT_CACHE_DIR"):
        cache.put([(A, b"content")])
    assert cache.get(A) is None


def test_a_size_of_zero_turns_it_off(cache, monkeypatch):
    monkeypatch.setenv("RPENT_CACHE_MB", "0")
    DiskCache().put([(A, b"content")])
    assert not cache.folder.exists()


@pytest.mark.parametrize("size", ["4GB", "-1", "1.5"])
def test_a_bad_size_is_named(size, monkeypatch):
    monkeypatch.setenv("RPENT_CACHE_MB", size)
    with pytest.raises(rp.RPentError, match=f"RPENT_CACHE_MB is '{size}'"):
        DiskCache()
