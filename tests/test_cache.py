import errno
import os

import pytest

from npubench import cache
from npubench.errors import InputError

PAGE = bytes(4000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUBENCH_CACHE", str(tmp_path))
    return tmp_path


def test_the_cap_evicts_what_was_unused_for_longest_and_nothing_foreign(folder, monkeypatch):
    monkeypatch.setenv("NPUBENCH_CACHE_SIZE", "40K")
    (folder / "things").mkdir()
    (folder / "things" / "notes.txt").write_bytes(PAGE * 20)
    for number in range(30):
        cache.cached("things", [str(number)], lambda: PAGE)
        # Two uses may fall within one tick of the file system's clock.
        for entry in (folder / "things").iterdir():
            os.utime(entry, (0, entry.stat().st_mtime - 1))
        assert cache.recall("things", ["0"]) == PAGE
    kept = [number for number in range(30) if cache.recall("things", [str(number)])]
    assert 5 <= len(kept) <= 10
    assert kept == [0, *range(31 - len(kept), 30)]
    assert (folder / "things" / "notes.txt").exists()
    assert len(list(folder.glob("things/*.lock"))) <= len(kept)


def test_a_full_disk_costs_only_the_entry(monkeypatch, caplog):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert cache.cached("things", ["a"], lambda: PAGE) == PAGE
    assert cache.recall("things", ["a"]) is None
    assert "No space left" in caplog.text


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("500M", 500 << 20),
        ("1.5 GiB", 3 << 29),
        (" 2gb ", 2 << 30),
        ("3k", 3072),
        ("1T", 1 << 40),
        ("70B", 70),
        ("0", 0),
        ("", 2 << 30),
    ],
)
def test_sizes(monkeypatch, text, size):
    monkeypatch.setenv("NPUBENCH_CACHE_SIZE", text)
    assert cache.cache_limit() == size


@pytest.mark.parametrize("text", ["lots", "-1G", "1,5G", "1.2.3G", "G", " "])
def test_a_bad_size_is_named(monkeypatch, text):
    monkeypatch.setenv("NPUBENCH_CACHE_SIZE", text)
    with pytest.raises(InputError, match=f"NPUBENCH_CACHE_SIZE is '{text}'"):
        cache.cache_limit()
