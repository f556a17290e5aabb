"""The pass pipeline as a build prints it, which is only in part.

MLIR aborts when it prints an option whose value has no name, and the default of `alloc-scheme` has
none. The pipeline for convolutions sets that option, so it is printed to its end. From that pass on
it differs from the others in nothing else, so it supplies their rest.
"""

import re

from npubench.toolchains.iree_amd_aie.pass_pipeline import (
    HEADING,
    PassPipeline,
    PipelineError,
    read_pipeline,
)

PRINT = "--debug-only=iree-amdaie-lowering-pass-pipeline"
TO_ITS_END = "--iree-amdaie-tile-pipeline=conv-decompose"

_CUT = re.compile(r"(?P<before>.*[,(])(?P<name>[\w-]+)\{alloc-scheme=[^{}]*")
_SCHEME = re.compile(r"\{alloc-scheme=[\w-]+\}|alloc-scheme=[\w-]+ ")
_HOW_TO_NAME = (
    'Add clEnumValN(AllocScheme::None, "none", "") to the values of alloc-scheme in '
    "compiler/plugins/target/AMD-AIE/aie/Passes.td, and build again"
)


def is_cut(log: str) -> bool:
    return any(map(_CUT.fullmatch, _printed(log)[:1]))


def whole_pipeline(log: str) -> PassPipeline:
    """`log` holds a pipeline. If that is cut, what `TO_ITS_END` printed must follow it."""
    if not is_cut(log):
        return read_pipeline(log)
    first, *others = _printed(log)
    cut = _CUT.fullmatch(first)
    assert cut
    for other in (other for other in others if not _CUT.fullmatch(other)):
        _, start, rest = other.partition(cut["name"] + "{")
        if start:
            return read_pipeline(cut["before"] + _SCHEME.sub("", start + rest))
    raise PipelineError(
        f"it ends at alloc-scheme of {cut['name']}, whose default has no name, and "
        f"{TO_ITS_END} did not print the rest. {_HOW_TO_NAME}"
    )


def _printed(log: str) -> list[str]:
    """The line below each heading."""
    return [text.strip().partition("\n")[0].strip() for text in log.split(HEADING)[1:]]
