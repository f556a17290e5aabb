"""What our compiler has built, remembered across runs."""

import pickle
from dataclasses import replace
from importlib.metadata import version

from npubench.cache import recall, remember
from npubench.matrix.case import Case
from npubench.npu.counts import Counts
from npubench.source import EVERYTHING, source_digest
from npubench.toolchains.interface import Artifact, Toolchain

_KIND = "designs"
_NUMPY = version("numpy")


def remember_design(case: Case, toolchain: Toolchain, artifact: Artifact, counts: Counts) -> None:
    remember(_KIND, _key(case, toolchain), pickle.dumps((replace(artifact, stages=()), counts)))


def recall_design(case: Case, toolchain: Toolchain) -> tuple[Artifact, Counts] | None:
    """Without the programs between the passes."""
    stored = recall(_KIND, _key(case, toolchain))
    return None if stored is None else pickle.loads(stored)


def _key(case: Case, toolchain: Toolchain) -> list[str]:
    asked = case.workload.operation, sorted(case.keys.items())
    outside = toolchain.inputs(case), toolchain.why_not_runnable(case)
    # The choice of defaults reads the timing model, so it takes all of the source.
    return [repr(asked), repr(outside), source_digest(*EVERYTHING), _NUMPY]
