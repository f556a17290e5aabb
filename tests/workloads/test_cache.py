import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from npubench.cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUBENCH_CACHE", str(tmp_path))


def test_an_entry_is_built_once_for_all_threads():
    builds = []

    def build():
        builds.append(None)
        time.sleep(0.05)
        return b"product"

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cached("kind", ["key"], build), range(4))) == {b"product"}
    assert len(builds) == 1


def test_keys_do_not_run_together():
    cached("kind", ["ab", "c"], lambda: b"one")
    assert cached("kind", ["a", "bc"], lambda: b"two") == b"two"


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_a_damaged_entry_is_rebuilt(tmp_path, kept):
    cached("kind", ["key"], lambda: b"old")
    (entry,) = (path for path in (tmp_path / "kind").iterdir() if not path.suffix)
    entry.write_bytes(entry.read_bytes()[:kept])
    assert cached("kind", ["key"], lambda: b"new") == b"new"
    assert cached("kind", ["key"], lambda: b"newer") == b"new"


def test_an_unusable_directory_names_the_cure_and_the_work_goes_on(tmp_path, caplog):
    (tmp_path / "kind").write_text("a file is in the way")
    assert cached("kind", ["key"], lambda: b"product") == b"product"
    assert "Set NPUBENCH_CACHE" in caplog.text
