"""Passes that iree-amd-aie prints and iree-opt does not know. All touch only the cores' code."""

from importlib.resources import files

from npubench.toolchains.iree_amd_aie.pass_pipeline import MlirPass, PassPipeline

_SCRIPT = "vector_to_llvm.mlir"
# The plug-in's own: an optimisation and a check.
_DISPENSABLE = (
    "RedundantLoadStoreOptimization",
    "DetectNonCanonicalOps",
    "detect-non-canonical-ops-for-aievec",
)
# MLIR's, which IREE does not register. The last stage converts arith again, but not math.
_SUBSTITUTES = {
    "convert-vector-to-llvm": MlirPass(
        "iree-transform-dialect-interpreter", f"{{library-file-name={_SCRIPT}}}"
    ),
    "convert-math-to-llvm": None,
    "convert-arith-to-llvm": None,
}
HOW_TO_REGISTER = f"register {', '.join(_SUBSTITUTES)} in the plug-in's registerPasses()"


def without_dispensable(pipeline: PassPipeline) -> PassPipeline:
    return pipeline.edited(lambda p: None if any(n in p.name for n in _DISPENSABLE) else p)


def lacks_conversions(log: str) -> bool:
    return any(f"'{name}' does not refer to a registered pass" in log for name in _SUBSTITUTES)


def with_substitutes(pipeline: PassPipeline) -> PassPipeline:
    return pipeline.edited(lambda step: _SUBSTITUTES.get(step.name, step))


def scripts_of(pipeline: PassPipeline) -> dict[str, str]:
    """The files that iree-opt must find in its folder, by name."""
    if _SCRIPT not in str(pipeline):
        return {}
    return {_SCRIPT: files("npubench.kernels").joinpath(_SCRIPT).read_text("utf-8")}
