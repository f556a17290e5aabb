import shutil
from dataclasses import dataclass

import pytest

from npubench.backends import choice
from npubench.backends.xrt.discovery import Discovery, find_npu
from npubench.cache import cache_dir
from npubench.cli import main
from npubench.testing.plugin import wants_npu

pytest_plugins = ["pytester"]


def pytest_ignore_collect(collection_path, config):
    """With --hw, only the bring-up ladder runs, unless files are named."""
    return (wants_npu(config) and collection_path.name != "test_ladder.py") or None


@pytest.fixture(scope="session", autouse=True)
def no_npu_unless_named(pytestconfig):
    """So that the tests give the same on a machine that has one."""
    with pytest.MonkeyPatch.context() as patch:
        if not wants_npu(pytestconfig):
            hidden = Discovery(problem="the tests hide any NPU")
            patch.setattr(choice, "find_npu", lambda path: find_npu(path) if path else hidden)
        yield


@pytest.fixture(scope="session", autouse=True)
def cache_outside_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_simulation_remembered(cache_outside_home):
    """Tests plant faults in the simulator, which an earlier test's outcome would hide."""
    for kind in ("simulations", "designs"):
        shutil.rmtree(cache_dir() / kind, ignore_errors=True)


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `npubench ARGUMENTS...` in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code, *capsys.readouterr())

    return run
