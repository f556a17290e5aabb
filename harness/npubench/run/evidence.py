"""The folder that a failed case leaves: its bytes, its inputs and what came out."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from npubench.backends.interface import Evidence, Outcome
from npubench.errors import InputError
from npubench.matrix.binaries import Argument, read_binaries
from npubench.matrix.case import Case
from npubench.matrix.keys import cells
from npubench.npu.dtypes import DType
from npubench.simulator.binding import Binding
from npubench.toolchains.building import Built, Refused
from npubench.toolchains.interface import Artifact
from npubench.workloads.check import Arithmetic
from npubench.workloads.operations import Computation
from npubench.workloads.storage import Storage
from npubench.workloads.trials import Trial

_FOLDER = "_failures"  # pandas passes over a name that starts with "_"
_RECORD = "failure.json"
_MOST_BYTES = 2 * 2**30  # for one run

_log = logging.getLogger(__name__)


class Failure(BaseModel):
    model_config = ConfigDict(extra="forbid")

    case_id: str
    status: str
    detail: str
    backend: str
    launch: int
    case_before: str | None
    seed: int
    jitter: int | None
    keys: dict[str, bool | int | str]
    operation: Computation
    exact: list[bool]  # for each trial
    buffers: tuple[Storage, ...]
    arguments: tuple[Argument, ...]
    arithmetic: Arithmetic | None
    binding: Binding | None
    not_runnable: str | None


@dataclass
class Keeper:
    """Keeps the evidence of one run."""

    results: Path
    run_id: str
    seed: int
    jitter: int | None
    _bytes: int = 0
    _latest: tuple[Evidence, str] | None = None

    def keep(self, built: Built, outcome: Outcome) -> str | None:
        """Gives the folder. Cases that were launched as one share it."""
        evidence = outcome.evidence
        if self._latest and self._latest[0] is evidence:
            return self._latest[1]
        if evidence is None or self._bytes > _MOST_BYTES:
            return None
        folder = _folder_of(built.case, self.results / _FOLDER / self.run_id)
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

    def keep_log(self, refused: Refused) -> str | None:
        return keep_log(refused, self.results, self.run_id)

    def _record(self, built: Built, outcome: Outcome, evidence: Evidence) -> Failure:
        artifact = built.artifact
        return Failure(
            case_id=built.case.case_id,
            status=outcome.status,
            detail=outcome.detail,
            backend=str(outcome.figures["backend"]),
            launch=evidence.launch,
            case_before=evidence.case_before,
            seed=self.seed,
            jitter=self.jitter,
            keys=cells(artifact.keys),
            operation=built.case.workload.operation,
            exact=[trial.exact for trial in evidence.trials],
            buffers=artifact.buffers,
            arguments=artifact.arguments,
            arithmetic=artifact.arithmetic,
            binding=artifact.binding,
            not_runnable=artifact.not_runnable,
        )


def keep_log(refused: Refused, under: Path, run_id: str = "") -> str | None:
    """Gives the folder with the input, the commands and the log of a compile that failed."""
    if not refused.files:
        return None
    folder = _folder_of(refused.case, under / _FOLDER / run_id)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in refused.files.items():
            (folder / name).write_text(text, "utf-8", errors="surrogateescape")
    except OSError as error:
        _log.warning("%s: cannot keep the compiler's log: %s", folder, error)
        return None
    return str(folder)


def with_log(outcome: Outcome, folder: str | None) -> Outcome:
    return outcome.noting(f"compile.log and commands.sh are in {folder}") if folder else outcome


def _folder_of(case: Case, under: Path) -> Path:
    return under / (case.compiler.folder_name if case.compiler else "") / case.case_id


def _write(folder: Path, failure: Failure, artifact: Artifact, evidence: Evidence) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "design.xclbin").write_bytes(artifact.xclbin)
    (folder / "insts.bin").write_bytes(artifact.insts)
    for number, trial in enumerate(evidence.trials, 1):
        names = _array_names(number, failure.operation)
        for name, array in zip(names, (*trial.inputs, trial.expected), strict=True):
            _save(folder / name, array)
    if evidence.output is not None:
        _save(folder / "actual.npy", evidence.output)
    (folder / _RECORD).write_text(failure.model_dump_json(indent=2) + "\n", "utf-8")


def _array_names(number: int, operation: Computation) -> Iterator[str]:
    numbered = [f"input{index}" for index in range(len(operation.input_shapes))]
    for operand in {"matmul": ["a", "b"], "dispatch": numbered}.get(operation.op, ["input"]):
        yield f"trial{number}-{operand}.npy"
    yield f"trial{number}-expected.npy"


def _save(path: Path, array: NDArray[Any]) -> None:
    """The format has no bf16, so those are saved as their bits."""
    np.save(path, array.view(np.uint16) if array.dtype == DType.BF16.numpy else array)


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
        *inputs, expected = (_load(folder / name, storage) for name, storage in files)
        trials.append(Trial(failure.operation, tuple(inputs), expected, exact))
    return failure, artifact, trials


def _read_record(path: Path) -> Failure:
    if not path.is_file():
        raise InputError(
            f"{path.parent}: it has no {_RECORD}. A failed row's column evidence names the folder"
        )
    try:
        failure = Failure.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(f"{path}: {place}: {first['msg']}") from None
    operands = list(range(len(failure.operation.input_shapes) + 1))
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
