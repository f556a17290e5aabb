"""Launches again the bytes and inputs that a failed case left. Nothing is compiled or saved."""

from itertools import cycle, islice
from pathlib import Path

from npubench.backends.choice import Selection
from npubench.backends.interface import Outcome, Variants
from npubench.backends.simulated import Simulator
from npubench.backends.xrt.options import XrtOptions
from npubench.errors import InputError, UnavailableError
from npubench.matrix.spelling import fold
from npubench.run.evidence import Failure, read_evidence
from npubench.run.repeats import require_valid
from npubench.status import Status


def replay(folder: Path, backend: str, xrt: XrtOptions, repeats: int) -> tuple[Failure, Outcome]:
    """What happened then, and what happens now."""
    require_valid(repeats)
    failure, artifact, trials = read_evidence(folder)
    needs_npu = fold(backend) == "xrt"
    if needs_npu and not trials:
        raise InputError(f"{folder}: a run with --timing-only leaves no inputs to give an NPU")
    simulator = Simulator(jitter=None if needs_npu else failure.jitter, checks=bool(trials))
    chosen = Selection(backend, simulator, xrt).backend
    launches = list(islice(cycle(trials), len(trials) + repeats))
    chosen.prepare()
    ((_, outcome),) = chosen.execute([Variants(launches, {artifact: failure.case_id})], jobs=1)
    if outcome.status == Status.SKIPPED:
        raise UnavailableError(f"{folder} cannot be replayed here: {outcome.detail}")
    return failure, outcome
