"""Hooks and fixtures. pytest loads this in every project, so the library is imported on use."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from npubench.errors import InputError, UnavailableError
from npubench.status import FAILURES, Status
from npubench.testing import summary

if TYPE_CHECKING:
    from pandas import Series

    from npubench.run.execute import Executor
    from npubench.testing.bench import Bench

_EXECUTOR = pytest.StashKey["Executor"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("npubench").addoption
    option("--hw", action="store_true", help="Run cases on the NPU, and else on the simulator.")
    option("--require-hw", action="store_true", help="Like --hw, but fail instead of simulating.")
    option("--xrt-python", metavar="PATH", help="The Python that has pyxrt.")
    option("--npu-results", metavar="DIR", help="Save the rows of all cases in this folder.")
    option("--npu-fail-illegal", action="store_true", help="Fail an illegal case, not skip it.")
    option("--npu-timing-only", action="store_true", help="Simulate without data or checks.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("npu_timing_only") and wants_npu(config):
        raise pytest.UsageError(
            "--npu-timing-only simulates, so it cannot go with --hw or --require-hw"
        )
    config.addinivalue_line(
        "markers", "npu_matrix(matrix, **keys): one test for each case, whose row is `npu_row`"
    )


def wants_npu(config: pytest.Config) -> bool:
    return bool(config.getoption("hw") or config.getoption("require_hw"))


def _failing(config: pytest.Config) -> tuple[Status, ...]:
    return (*FAILURES, Status.ILLEGAL) if config.getoption("npu_fail_illegal") else FAILURES


def _executor(config: pytest.Config) -> "Executor":
    from npubench.run.execute import Executor
    from npubench.run.settings import Settings

    if _EXECUTOR not in config.stash:
        name = "xrt" if config.getoption("require_hw") else "auto" if wants_npu(config) else "sim"
        settings = Settings(
            backend=name,
            xrt_python=config.getoption("xrt_python"),
            timing_only=config.getoption("npu_timing_only"),
        )
        config.stash[_EXECUTOR] = Executor(settings)
    return config.stash[_EXECUTOR]


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    if config.getoption("require_hw") and (reason := _executor(config).backends.why_no_npu):
        pytest.exit(f"--require-hw: {reason}", pytest.ExitCode.TESTS_FAILED)


def pytest_report_header(config: pytest.Config) -> str | None:
    if not wants_npu(config):
        return None
    backends = _executor(config).backends
    if reason := backends.why_no_npu:
        return f"npubench: SIMULATING, because {reason}"
    npu = "a virtual NPU" if backends.is_emulated else "the NPU"
    return f"npubench: using {npu}, an {backends.default_device()}"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("npu_matrix")
    if marker is None:
        return
    from npubench.testing.bench import named_cases

    if len(marker.args) != 1 or "npu_row" not in metafunc.fixturenames:
        pytest.fail("npu_matrix takes one matrix, and its test the fixture npu_row", pytrace=False)
    folder, executor = metafunc.definition.path.parent, _executor(metafunc.config)
    try:
        cases = named_cases(marker.args[0], marker.kwargs, folder, executor)
    except InputError as error:
        raise pytest.fail.Exception(f"npu_matrix: {error}", pytrace=False) from None
    metafunc.parametrize("npu_row", cases.values(), ids=list(cases), indirect=True)


@pytest.fixture(scope="session")
def _npu_bench(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["Bench"]:
    from npubench.run.record import Recorder
    from npubench.testing.bench import Bench

    asked = pytestconfig.getoption("npu_results")
    folder = asked or tmp_path_factory.mktemp("npu-results")
    executor = _executor(pytestconfig)
    try:
        recorder = Recorder(executor, Path(pytestconfig.invocation_params.dir, folder))
    except InputError as error:
        pytest.exit(f"--npu-results: {error}", pytest.ExitCode.USAGE_ERROR)
    with recorder:
        yield Bench(recorder, executor)


def _reported(request: pytest.FixtureRequest, run: Callable[[], "Series[Any]"]) -> "Series[Any]":
    try:
        row = run()
    except (InputError, UnavailableError) as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    summary.record(request.node, row)
    return row


@pytest.fixture
def npu_run(request: pytest.FixtureRequest, _npu_bench: "Bench") -> Callable[..., "Series[Any]"]:
    """Runs the one case that the keywords describe, and returns its row, whatever its status."""
    return lambda **keys: _reported(request, lambda: _npu_bench.run_keys(keys))


@pytest.fixture
def npu_row(request: pytest.FixtureRequest, _npu_bench: "Bench") -> "Series[Any]":
    """The row of this test's case from `npu_matrix`. The test's body runs only if it is ok."""
    if not hasattr(request, "param"):
        pytest.fail("the fixture npu_row needs the marker npu_matrix", pytrace=False)
    row = _reported(request, lambda: _npu_bench.run(request.param))
    if row.status not in (Status.OK, *_failing(request.config)):
        pytest.skip(f"{row.status}: {row.detail}")
    return row


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> None:
    """Here a failed case is a failed test. In the fixture it would be an error in set-up."""
    row: Any = pyfuncitem.funcargs.get("npu_row")
    if row is not None and row.status in _failing(pyfuncitem.config):
        has_evidence = isinstance(row.evidence, str)
        replay = f"\nReplay with: npubench replay {row.evidence}" if has_evidence else ""
        pytest.fail(f"{row.status}: {row.detail}{replay}", pytrace=False)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    lines = summary.recorded(terminalreporter)
    summary.print_table(terminalreporter, lines)
    if wants_npu(config):
        backends = _executor(config).backends
        virtual = "the NPU is that of `npubench emulate`" if backends.is_emulated else None
        summary.print_fallback(terminalreporter, lines, backends.why_no_npu or virtual)
