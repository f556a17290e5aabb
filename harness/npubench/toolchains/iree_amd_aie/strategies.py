"""What each strategy key does to iree-amd-aie's pass pipeline, and which keys it cannot follow."""

from npubench.matrix.case import Case
from npubench.matrix.keys import COMPILER_KEYS, Keys, as_text, cells
from npubench.matrix.spelling import Value
from npubench.toolchains.iree_amd_aie.pass_pipeline import MlirPass, PassPipeline, PipelineError

_CONVERT_TO_DMA = "iree-amdaie-convert-to-dma"
_SIDE_OPTIONS = {
    "pack_transpose": "pack-transpose-on-source",
    "unpack_transpose": "unpack-transpose-on-source",
}
_SWITCHED_PASSES = {
    "subsumption": "iree-amdaie-dma-composition",
    "fold_waits": "iree-amdaie-fold-dma-waits",
    "chain_bds": "iree-amdaie-insert-dma-bd-chain",
}
STRATEGY_KEYS = (*_SIDE_OPTIONS, *_SWITCHED_PASSES)

# Any other key of npubench's compiler is refused unless it has its default, so none is ignored.
_FOLLOWED = {*STRATEGY_KEYS, "device", "grid", "tile", "kernel", "a_layout", "b_layout"}


def why_impossible(case: Case) -> str | None:
    operation, asked = case.workload.operation, cells(case.asked)
    if not operation.uses_cores:
        return f"iree-amd-aie cannot compile {operation.op} alone: it is never a dispatch's root"
    if len(operation.output_tensors) > 1 or any(a.is_scalar for a in case.workload.arguments):
        return "npubench gives iree-amd-aie only a function of tensors, with one result"
    if asked.get("stride_transfer"):
        return "iree-amd-aie has no pass for stride transfer (stride_transfer = true)"
    for key in (key for key in asked if key in COMPILER_KEYS):
        value = asked[key]
        if value == "auto" and key in _SIDE_OPTIONS:
            return f"iree-amd-aie cannot choose a side ({key} = auto): sweep source and target"
        is_default = case.asked[key] == COMPILER_KEYS[key].default
        if value == "tiled" or not (key in _FOLLOWED or is_default):
            return f"npubench cannot make iree-amd-aie follow {key} = {as_text(value)}"
    return None


def with_strategies(pipeline: PassPipeline, asked: Keys) -> PassPipeline:
    """Either value of a key needs its pass, or two variants would be one under two names."""
    for key in (key for key in STRATEGY_KEYS if key in asked):
        try:
            pipeline = _with_strategy(pipeline, key, asked[key])
        except PipelineError as error:
            raise PipelineError(f"{key} cannot be set in this pipeline: {error}") from None
    return pipeline


def strategies_of(pipeline: PassPipeline) -> dict[str, Value]:
    """A branch may have changed the defaults, so they are read from its pipeline."""
    found: dict[str, Value] = {k: bool(pipeline.find(name)) for k, name in _SWITCHED_PASSES.items()}
    if convert := pipeline.find(_CONVERT_TO_DMA):
        for key, option in _SIDE_OPTIONS.items():
            if on_source := convert.option(option):
                found[key] = "source" if on_source in ("true", "1") else "target"
    return found


def _with_strategy(pipeline: PassPipeline, key: str, value: Value) -> PassPipeline:
    name = _SWITCHED_PASSES.get(key, _CONVERT_TO_DMA)
    if not pipeline.find(name):
        raise PipelineError(f"it has no pass {name}")

    def edit(step: MlirPass) -> MlirPass | None:
        if step.name != name:
            return step
        if key in _SIDE_OPTIONS:
            return step.with_option(_SIDE_OPTIONS[key], as_text(value == "source"))
        return step if value else None

    return pipeline.edited(edit)
