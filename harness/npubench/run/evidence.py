"""The folder that a failed case leaves, with its bytes, inputs and output, and its replay."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from npubench.backends.choice import Backends
from npubench.backends.interface import Evidence, Lineup, Outcome
from npubench.backends.simulated import Simulator
from npubench.errors import InputError, UnavailableError, blame
from npubench.files import read_text
from npubench.matrix.binaries import Argument, read_binaries
from npubench.matrix.keys import cells
from npubench.npu.dtypes import DType
from npubench.run.settings import Settings
from npubench.simulator.binding import Binding
from npubench.status import Status
from npubench.toolchains.building import Built, Refused
from npubench.toolchains.interface import Artifact
from npubench.toolchains.saving import FAILURES_FOLDER, folder_of, keep_log
from npubench.workloads.check import Arithmetic
from npubench.workloads.operations import Computation
from npubench.workloads.storage import Storage
from npubench.workloads.trials import Trial

_RECORD = "failure.json"
_MOST_RECORD_MIB = 1
_MOST_BYTES = 2 * 2**30  # for one run

_log = logging.getLogger(__name__)


class Failure(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    case_id: str
    status: str
    detail: str
    backend: str
    launch: int
    case_before: str | None
    seed: int
    jitter: int | None
    keys: dict[str, bool | int | float | str]
    operation: Computation
    exact: list[bool]  # for each trial
    buffers: tuple[Storage, ...]
    arguments: tuple[Argument, ...]
    arithmetic: Arithmetic | None
    binding: Binding | None
    not_runnable: str | None
    execute_cores: bool = False


@dataclass
class Keeper:
    """Keeps the evidence of one run."""

    results: Path
    run_id: str
    settings: Settings
    _bytes: int = 0
    _latest: tuple[Evidence, str] | None = None

    def keep(self, build: Built | Refused, outcome: Outcome) -> tuple[str | None, str]:
        """Gives the folder, if there is anything to keep, and a note for the row's `detail`."""
        under = self.results / FAILURES_FOLDER / self.run_id
        if isinstance(build, Refused):
            return keep_log(build, under)
        return self._keep_launch(build, outcome, under), ""

    def _keep_launch(self, built: Built, outcome: Outcome, under: Path) -> str | None:
        """Cases that were launched as one share a folder."""
        evidence = outcome.evidence
        if self._latest and self._latest[0] is evidence:
            return self._latest[1]
        if evidence is None or self._bytes > _MOST_BYTES:
            return None
        folder = folder_of(built.case, under)
        try:
            _write(folder, self._record(built, outcome, evidence), built.artifact, evidence)
        except OSError as error:
            _log.warning("%s: cannot keep the evidence: %s", folder, error)
            return None
        self._bytes += sum(file.stat().st_size for file in folder.iterdir())
        if self._bytes > _MOST_BYTES:
            _log.warning(
                "This run has kept %d GiB of evidence, and keeps no more", _MOST_BYTES >> 30
            )
        self._latest = evidence, str(folder)
        return str(folder)

    def _record(self, built: Built, outcome: Outcome, evidence: Evidence) -> Failure:
        artifact = built.artifact
        return Failure(
            case_id=built.case.case_id,
            status=outcome.status,
            detail=outcome.detail,
            backend=outcome.figures["backend"],
            launch=evidence.launch,
            case_before=evidence.case_before,
            seed=self.settings.seed,
            jitter=self.settings.jitter,
            execute_cores=self.settings.execute_cores,
            keys=cells(artifact.keys),
            operation=built.case.workload.operation,
            exact=[trial.exact for trial in evidence.trials],
            buffers=artifact.buffers,
            arguments=artifact.arguments,
            arithmetic=artifact.arithmetic,
            binding=artifact.binding,
            not_runnable=artifact.not_runnable,
        )


def _write(folder: Path, failure: Failure, artifact: Artifact, evidence: Evidence) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "design.xclbin").write_bytes(artifact.xclbin)
    (folder / "insts.bin").write_bytes(artifact.insts)
    for number, trial in enumerate(evidence.trials, 1):
        names = _array_names(number, failure.operation)
        expected = [output.expected for output in trial.by_output]
        for name, array in zip(names, (*trial.inputs, *expected), strict=True):
            _save(folder / name, array)
    if evidence.output is not None:
        _save(folder / "actual.npy", evidence.output)
    (folder / _RECORD).write_text(failure.model_dump_json(indent=2) + "\n", "utf-8")


def _array_names(number: int, operation: Computation) -> Iterator[str]:
    outputs = (f"expected{index or ''}" for index in range(len(operation.output_tensors)))
    return (f"trial{number}-{name}.npy" for name in (*operation.input_names, *outputs))


def _save(path: Path, array: NDArray[Any]) -> None:
    """The format has no bf16, so those are saved as their bits."""
    np.save(path, array.view(np.uint16) if array.dtype == DType.BF16.numpy else array)


def replay(folder: Path, settings: Settings) -> tuple[Failure, Outcome]:
    """What happened then, and what happens now. Nothing is compiled or saved."""
    failure, artifact, trials = read_evidence(folder)
    backends = Backends(settings.backend, Simulator(), replace(settings, warm_up=0).xrt)
    if not backends.needs_npu:
        simulator = Simulator(None, failure.jitter, bool(trials), failure.execute_cores)
        backends = replace(backends, simulator=simulator)
    elif not trials:
        raise InputError(f"{folder}: a run with --timing-only leaves no inputs to give an NPU")
    destination = backends.choose(str(artifact.keys["device"]), lambda: artifact.not_runnable)
    if (outcome := destination.refusal()) is None:
        launches = list(islice(cycle(trials), len(trials) + settings.repeat_check))
        backends.simulator.prepare()
        lineup = Lineup(launches, {artifact: failure.case_id})
        ((_, outcome),) = destination.backend.execute([lineup], jobs=1)
    if outcome.status == Status.SKIPPED:
        raise UnavailableError(f"{folder} cannot be replayed here: {outcome.detail}")
    return failure, outcome.adding(destination.backend.figures)


def read_evidence(folder: Path) -> tuple[Failure, Artifact, list[Trial]]:
    failure = _read_record(folder / _RECORD)
    binaries = read_binaries(str(folder / "design.xclbin"), str(folder / "insts.bin"))
    artifact = Artifact(
        xclbin=binaries.xclbin,
        insts=binaries.insts,
        buffers=failure.buffers,
        arguments=failure.arguments,
        arithmetic=failure.arithmetic,
        keys={"device": binaries.device},
        padded_shape=failure.operation.shape,
        binding=failure.binding,
        not_runnable=failure.not_runnable,
    )
    trials = []
    for number, exact in enumerate(failure.exact, 1):
        files = zip(_array_names(number, failure.operation), failure.buffers, strict=True)
        arrays = tuple(_load(folder / name, storage) for name, storage in files)
        inputs = len(failure.operation.input_shapes)
        expected, *others = arrays[inputs:] or [np.empty(0)]
        trials.append(Trial(failure.operation, arrays[:inputs], expected, exact, tuple(others)))
    return failure, artifact, trials


def _read_record(path: Path) -> Failure:
    if not path.is_file():
        raise InputError(
            f"{path.parent}: it has no {_RECORD}. A failed row's column evidence names the folder"
        )
    try:
        with blame(path):
            failure = Failure.model_validate_json(read_text(path, _MOST_RECORD_MIB))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(f"{path}: {place}: {first['msg']}") from None
    operands = list(range(len(failure.operation.tensors)))
    named = sorted(argument for argument in failure.arguments if isinstance(argument, int))
    if len(failure.buffers) != len(operands) or named != operands:
        raise InputError(f"{path}: buffers and arguments must have each operand once")
    return failure


def _load(path: Path, storage: Storage) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read the array: {error}") from None
    if (array.shape, array.itemsize) != (storage.shape, storage.dtype.bytes):
        raise InputError(f"{path}: it must hold {storage.dtype}{list(storage.shape)}")
    return np.array(array).view(storage.dtype.numpy)
