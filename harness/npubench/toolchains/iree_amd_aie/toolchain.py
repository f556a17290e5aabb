"""Builds cases with one installation of iree-amd-aie."""

import hashlib
import logging
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from npubench.errors import InputError, UnavailableError, blame
from npubench.files import read_bounded, refuse_utf16
from npubench.matrix.case import Case
from npubench.matrix.compilers import Compiler
from npubench.matrix.keys import IREE_AMD_AIE, applicable_keys, default_keys
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.simulator.binding import uses_block_float
from npubench.text import spell_shape
from npubench.toolchains.fingerprints import fingerprint
from npubench.toolchains.interface import Artifact, CompileError, Toolchain, UnsupportedError
from npubench.toolchains.iree_amd_aie import flags, ir_facts, printing, strategies, unregistered
from npubench.toolchains.iree_amd_aie.compilation import Compilation, Compiled
from npubench.toolchains.iree_amd_aie.installation import Installation
from npubench.toolchains.iree_amd_aie.pass_pipeline import PassPipeline, PipelineError
from npubench.toolchains.iree_amd_aie.workspace import LOG
from npubench.toolchains.peano import HOW_TO_INSTALL
from npubench.toolchains.prebuilt import with_cores_bound
from npubench.workloads.check import Arithmetic
from npubench.workloads.storage import plain_buffers

_MOST_PIPELINE_MIB = 64  # the file may be a whole log

_log = logging.getLogger(__name__)


class _NotStagedError(UnsupportedError):
    """This build can run no strategy but its default."""


class IreeAmdAie(Toolchain):
    def __init__(self, compiler: Compiler) -> None:
        self.label = compiler.label
        self._installation = Installation(compiler)
        self._printed: dict[Hashable, PassPipeline | _NotStagedError] = {}
        self._proven: dict[Hashable, PassPipeline | CompileError] = {}
        self._inputs: dict[Hashable, str] = {}

    @property
    def commit(self) -> str:
        return self._installation.commit

    def require(self, cases: Sequence[Case]) -> None:
        for case in {case.asked.get("pipeline"): case for case in cases}.values():
            self._given_pipeline(case)
        self._installation.require_target()
        first = next((case for case in cases if not _why_impossible(case)), None)
        compilation = first and self._compilation(first)
        if compilation and flags.PEANO not in flags.by_name(compilation.flags):
            try:  # a build that is set up for Chess does without
                with suppress(UnsupportedError):
                    compilation.plain()
            except CompileError as error:
                raise UnavailableError(
                    f"--compiler {self.label}: Peano was not found, and {error}\n"
                    f"iree-amd-aie builds its cores with Peano: {HOW_TO_INSTALL}"
                ) from None

    def inputs(self, case: Case) -> dict[str, str]:
        setup = case.asked.get("flags"), case.asked.get("pipeline")
        if setup not in self._inputs:
            both = f"{self._compilation(case).inputs} {self._given_pipeline(case)}"
            self._inputs[setup] = hashlib.sha256(both.encode()).hexdigest()
        name = f"Peano, or another file that the compiler {self.label} reads,"
        return {name: self._inputs[setup]}

    def build(self, case: Case) -> Artifact:
        if reason := _why_impossible(case):
            raise UnsupportedError(reason)
        compilation = self._compilation(case)
        try:
            compiled, pipeline = self._compile(case, compilation)
        except PipelineError as error:
            raise CompileError(str(error)) from None
        except CompileError as error:
            if symbol := flags.missing_microkernel(error.files.get(LOG, "")):
                raise UnsupportedError(
                    f"iree-amd-aie has no microkernel for the tile that it chose: it lacks {symbol}"
                ) from None
            raise
        if compiled.device != case.keys["device"]:
            raise CompileError(f"the compiler built it for {compiled.device}", compiled.files)
        keys: dict[str, Any] = dict(case.keys)
        keys |= strategies.strategies_of(pipeline) if pipeline else {}
        if grid := ir_facts.grid(compiled.configured):
            keys.setdefault("grid", grid)
        operation = case.workload.operation
        given = flags.by_name(compilation.flags)
        if "kernel" in applicable_keys(operation.op, IREE_AMD_AIE):  # the simulator binds its cores
            keys["block_order"] = "col"
            if not uses_block_float(compiled.xclbin, compiled.insts):  # no name of ours says so
                keys.setdefault(
                    "kernel", flags.modelled_kernel(given, compiled.device, operation.dtype)
                )
            if keys.keys() & {"tile", "block"}:  # no row may carry sizes that its code lacks
                keys = _with_sizes(keys, compilation.tiling())
        # Where the device has block floating point, the bf16 microkernel converts to it.
        has_bfp16 = DEVICES[compiled.device].has_bfp16 and operation.dtype == DType.BF16
        artifact = Artifact(
            xclbin=compiled.xclbin,
            insts=compiled.insts,
            buffers=plain_buffers(operation),
            arguments=ir_facts.kernel_arguments(compiled.configured, case.workload),
            arithmetic=Arithmetic(block_float=has_bfp16 and flags.uses_microkernels(given)),
            keys=keys,
            padded_shape=operation.shape,
            rewrites=None,
            compile_s=compiled.seconds,
        )
        return with_cores_bound(artifact, operation)

    def _compilation(self, case: Case) -> Compilation:
        words = flags.flags_for(case, self._installation.root)
        inputs = fingerprint(flags.files_named(flags.by_name(words)))
        return Compilation(self._installation, case.workload.mlir, words, inputs)

    def _compile(
        self, case: Case, compilation: Compilation
    ) -> tuple[Compiled, PassPipeline | None]:
        """A strategy key's default value is staged too, so that like is compared with like."""
        if not case.asked.keys() & {*strategies.STRATEGY_KEYS, "pipeline"}:
            compiled = compilation.plain()
            with suppress(_NotStagedError):
                return compiled, self._printed_pipeline(compilation)
            return compiled, None
        try:
            pipeline = self._proven_pipeline(case, compilation)
        except _NotStagedError:
            defaults = default_keys(case.workload.operation.op, IREE_AMD_AIE)
            if any(case.keys[key] != defaults[key] for key in strategies.STRATEGY_KEYS):
                raise
            return compilation.plain(), None
        pipeline = strategies.with_strategies(pipeline, case.asked)
        return compilation.replay(pipeline), pipeline

    def _printed_pipeline(self, compilation: Compilation) -> PassPipeline:
        """It depends on the flags and not on the workload, so the first to compile gives it."""
        if compilation.flags not in self._printed:
            self._printed[compilation.flags] = _read(compilation.printed_pipeline())
        if isinstance(found := self._printed[compilation.flags], _NotStagedError):
            raise found
        return found

    def _proven_pipeline(self, case: Case, compilation: Compilation) -> PassPipeline:
        if not self._installation.iree_opt:
            raise _NotStagedError(
                "this build has no iree-opt, so it runs only its default strategy"
            )
        key = compilation.flags, case.asked.get("pipeline")
        if key not in self._proven:
            plain = compilation.plain()
            pipeline = self._given_pipeline(case) or self._printed_pipeline(compilation)
            self._proven[key] = self._proof(compilation, pipeline, plain)
        if isinstance(found := self._proven[key], CompileError):
            raise found
        return found

    def _proof(
        self, compilation: Compilation, pipeline: PassPipeline, plain: Compiled
    ) -> PassPipeline | CompileError:
        try:
            pipeline, replayed = self._replay_unedited(compilation, pipeline)
        except CompileError as error:
            message = f"the unedited pipeline cannot be replayed: {error}"
            raise CompileError(message, error.files, error.status) from None
        if replayed.insts == plain.insts:
            return pipeline
        return CompileError(
            "replaying the unedited pipeline does not give the control code of a plain compile "
            f"({len(replayed.insts) // 4} words against {len(plain.insts) // 4}), "
            "so no edit of it can be trusted",
            {**replayed.files, **{f"plain-{name}": text for name, text in plain.files.items()}},
        )

    def _replay_unedited(
        self, compilation: Compilation, pipeline: PassPipeline
    ) -> tuple[PassPipeline, Compiled]:
        """Gives the pipeline in a form that this iree-opt takes."""
        pipeline = unregistered.without_dispensable(pipeline)
        try:
            return pipeline, compilation.replay(pipeline)
        except CompileError as error:
            if not unregistered.lacks_conversions(error.files.get(LOG, "")):
                raise
        _log.warning(
            "%s: iree-opt lacks MLIR's conversions to LLVM, so a script lowers the cores' vector "
            "code in their place. To avoid that, %s.",
            self.label,
            unregistered.HOW_TO_REGISTER,
        )
        pipeline = unregistered.with_substitutes(pipeline)
        return pipeline, compilation.replay(pipeline)

    def _given_pipeline(self, case: Case) -> PassPipeline | None:
        if "pipeline" not in case.asked:
            return None
        path = Path(str(case.asked["pipeline"]).replace("{compiler}", self.label))
        with blame(path):
            log = read_bounded(path, _MOST_PIPELINE_MIB)
            refuse_utf16(log)
        try:
            return printing.whole_pipeline(log.decode("utf-8-sig", errors="replace"))
        except PipelineError as error:
            raise InputError(f"{path}: it is no pass pipeline: {error}") from None


def _why_impossible(case: Case) -> str | None:
    return strategies.why_impossible(case) or flags.why_no_core_code(case)


def _read(printed: str | None) -> PassPipeline | _NotStagedError:
    if printed is None:
        return _NotStagedError(
            "this build does not print its pass pipeline, so it runs only its default strategy. "
            "Build it with -DIREE_ENABLE_ASSERTIONS=ON, or give the key pipeline"
        )
    try:
        return printing.whole_pipeline(printed)
    except PipelineError as error:
        return _NotStagedError(
            "this build runs only its default strategy unless you give the key pipeline, since "
            f"the pipeline that it prints cannot be read: {error}"
        )


def _with_sizes(
    keys: dict[str, Any], sizes: tuple[ir_facts.Sizes, ir_facts.Sizes] | None
) -> dict[str, Any]:
    """Where the IR is silent, the keys tile and block may describe the cores."""
    for name, chosen in zip(("tile", "block"), sizes or (), strict=False):
        if keys.setdefault(name, chosen) != chosen:
            raise UnsupportedError(
                f"iree-amd-aie chooses its own {name}, which here is "
                f"{spell_shape(chosen)} and not {spell_shape(keys[name])}"
            )
    return keys
