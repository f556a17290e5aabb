"""Builds cases with one installation of iree-amd-aie."""

import logging
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from npubench.errors import InputError, UnavailableError
from npubench.matrix.case import Case
from npubench.matrix.compilers import Compiler
from npubench.matrix.keys import cells, default_keys
from npubench.npu.dtypes import DType
from npubench.toolchains.interface import Artifact, CompileError, UnsupportedError
from npubench.toolchains.iree_amd_aie import flags, ir_facts, strategies, unregistered
from npubench.toolchains.iree_amd_aie.fingerprint import fingerprint
from npubench.toolchains.iree_amd_aie.installation import Installation
from npubench.toolchains.iree_amd_aie.pipeline import Pipeline, PipelineError, read_pipeline
from npubench.toolchains.iree_amd_aie.stages import Compiled, Stages
from npubench.toolchains.iree_amd_aie.workspace import LOG
from npubench.toolchains.peano import HOW_TO_INSTALL
from npubench.toolchains.prebuilt import matmul_binding
from npubench.workloads.check import Arithmetic
from npubench.workloads.operations import Dispatch, Matmul
from npubench.workloads.storage import plain_buffers

_MOST_PIPELINE_BYTES = 2**17  # Linux's limit on one argument

_log = logging.getLogger(__name__)

Result = TypeVar("Result")


class IreeAmdAie:
    def __init__(self, compiler: Compiler) -> None:
        self.label = compiler.label
        self._installation = Installation(compiler)
        self._pipelines: dict[Hashable, Pipeline | CompileError | None] = {}
        self._inputs: dict[Hashable, str] = {}
        self._failures: dict[Hashable, CompileError] = {}

    @property
    def commit(self) -> str:
        return self._installation.commit

    def require(self, cases: Sequence[Case]) -> None:
        for case in {case.asked.get("pipeline"): case for case in cases}.values():
            self._given_pipeline(case)
        self._installation.require_target()
        first = next((case for case in cases if not strategies.why_impossible(case)), None)
        if first and flags.PEANO not in flags.by_name((stages := self._stages(first)).flags):
            try:  # a build that is set up for Chess does without
                with suppress(UnsupportedError):
                    stages.plain()
            except CompileError as error:
                raise UnavailableError(
                    f"--compiler {self.label}: Peano was not found, and {error}\n"
                    f"iree-amd-aie builds its cores with Peano: {HOW_TO_INSTALL}"
                ) from None

    def inputs(self, case: Case) -> dict[str, str]:
        setup = case.asked.get("flags"), case.asked.get("pipeline")
        if setup not in self._inputs:
            words = flags.flags_for(case, self._installation.root)
            paths = [*flags.files_named(flags.by_name(words)), self._pipeline_path(case)]
            self._inputs[setup] = fingerprint(filter(None, paths))
        name = f"Peano, or another file that the compiler {self.label} reads,"
        return {name: self._inputs[setup]}

    def why_not_runnable(self, case: Case) -> None:
        return None

    def build(self, case: Case) -> Artifact:
        if reason := strategies.why_impossible(case):
            raise UnsupportedError(reason)
        stages = self._stages(case)
        try:
            compiled, pipeline = self._compile(case, stages)
        except PipelineError as error:
            raise CompileError(str(error)) from None
        if compiled.device != case.keys["device"]:
            raise CompileError(f"the compiler built it for {compiled.device}", compiled.files)
        keys: dict[str, Any] = dict(case.keys)
        keys |= strategies.strategies_of(pipeline) if pipeline else {}
        if grid := ir_facts.grid(compiled.configured):
            keys.setdefault("grid", grid)
        operation = case.workload.operation
        given = flags.by_name(stages.flags)
        # That microkernel converts its operands to block floating point.
        inexact = (compiled.device, operation.dtype) == ("npu4", DType.BF16)
        artifact = Artifact(
            xclbin=compiled.xclbin,
            insts=compiled.insts,
            buffers=plain_buffers(operation),
            arguments=ir_facts.kernel_arguments(compiled.configured, case.workload.function),
            arithmetic=Arithmetic(block_float=inexact and flags.uses_microkernels(given)),
            keys=keys,
            padded_shape=operation.shape,
            rewrites=None,
            compile_s=compiled.seconds,
        )
        if isinstance(operation, Dispatch):
            reason = f"the simulator's cores compute only a plain matmul, and {operation.unread}"
            return replace(artifact, not_simulated=reason)
        assert isinstance(operation, Matmul)
        keys.setdefault("kernel", flags.modelled_kernel(given, compiled.device, operation.dtype))
        return _with_cores_bound(artifact, operation, compiled.sizes or self._tiling(stages))

    def _stages(self, case: Case) -> Stages:
        words = flags.flags_for(case, self._installation.root)
        inputs = fingerprint(flags.files_named(flags.by_name(words)))
        return Stages(self._installation, case.workload.mlir, words, inputs)

    def _compile(self, case: Case, stages: Stages) -> tuple[Compiled, Pipeline | None]:
        """A strategy key's default value is staged too, so that like is compared with like."""
        if not case.asked.keys() & {*strategies.STRATEGY_KEYS, "pipeline"}:
            compiled = self._plain(stages)
            with suppress(PipelineError):
                return compiled, read_pipeline(compiled.printed or "")
            return compiled, None
        if pipeline := self._proven_pipeline(case, stages):
            pipeline = strategies.with_strategies(pipeline, case.asked)
            return stages.replay(pipeline), pipeline
        defaults = default_keys("matmul", "iree-amd-aie")
        if all(case.keys[key] == defaults[key] for key in strategies.STRATEGY_KEYS):
            return self._plain(stages), None
        if not self._installation.iree_opt:
            raise UnsupportedError(
                "this build has no iree-opt, so it runs only its default strategy"
            )
        raise UnsupportedError(
            "this build does not print its pass pipeline, so it runs only its default strategy. "
            "Build it with -DIREE_ENABLE_ASSERTIONS=ON, or give the key pipeline"
        )

    def _proven_pipeline(self, case: Case, stages: Stages) -> Pipeline | None:
        """It depends on the flags and not on the workload, so the first to compile proves it."""
        key = stages.flags, case.asked.get("pipeline")
        if key not in self._pipelines:
            plain = self._plain(stages)
            pipeline = self._given_pipeline(case) or _printed_pipeline(plain)
            if pipeline and self._installation.iree_opt:
                self._pipelines[key] = self._proof(stages, pipeline, plain)
            else:
                self._pipelines[key] = None
        if isinstance(found := self._pipelines[key], CompileError):
            raise found
        return found

    def _proof(
        self, stages: Stages, pipeline: Pipeline, plain: Compiled
    ) -> Pipeline | CompileError:
        try:
            pipeline, replayed = self._failing_once(
                (stages, pipeline), lambda: self._replay_unedited(stages, pipeline)
            )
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

    def _replay_unedited(self, stages: Stages, pipeline: Pipeline) -> tuple[Pipeline, Compiled]:
        """Gives the pipeline in a form that this iree-opt takes."""
        pipeline = unregistered.without_dispensable(pipeline)
        try:
            return pipeline, stages.replay(pipeline)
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
        return pipeline, stages.replay(pipeline)

    def _pipeline_path(self, case: Case) -> Path | None:
        spelled = case.asked.get("pipeline")
        return Path(str(spelled).replace("{compiler}", self.label)) if spelled else None

    def _given_pipeline(self, case: Case) -> Pipeline | None:
        if not (path := self._pipeline_path(case)):
            return None
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return read_pipeline(file.read(_MOST_PIPELINE_BYTES))
        except OSError as error:
            raise InputError(f"{path}: cannot read the pipeline: {error.strerror}") from None
        except PipelineError as error:
            raise InputError(f"{path}: it is no pass pipeline: {error}") from None

    def _plain(self, stages: Stages) -> Compiled:
        return self._failing_once((stages, "plain"), stages.plain)

    def _tiling(self, stages: Stages) -> tuple[ir_facts.Sizes, ir_facts.Sizes] | None:
        with suppress(CompileError):
            return self._failing_once((stages, "tiling"), stages.tiling)
        return None

    def _failing_once(self, key: Hashable, step: Callable[[], Result]) -> Result:
        """A step that many variants share must not hang for each of them."""
        if key not in self._failures:
            try:
                return step()
            except CompileError as error:
                self._failures[key] = error
        raise self._failures[key]


def _printed_pipeline(plain: Compiled) -> Pipeline | None:
    try:
        return read_pipeline(plain.printed) if plain.printed else None
    except PipelineError as error:
        raise CompileError(f"the printed pipeline cannot be read: {error}", plain.files) from None


def _with_cores_bound(
    artifact: Artifact, matmul: Matmul, sizes: tuple[ir_facts.Sizes, ir_facts.Sizes] | None
) -> Artifact:
    """Where the IR is silent, the keys tile and block may describe the cores."""
    keys: dict[str, Any] = {**artifact.keys, "block_order": "col"}
    for name, chosen in zip(("tile", "block"), sizes or (), strict=False):
        if keys.setdefault(name, chosen) != chosen:
            raise UnsupportedError(
                f"iree-amd-aie chooses its own {name}, which here is "
                f"{cells({name: chosen})[name]} and not {cells(keys)[name]}"
            )
    tile, kernel = keys.get("tile"), keys["kernel"]
    binding = matmul_binding(matmul, keys)
    assert artifact.arithmetic
    block_float = artifact.arithmetic.block_float or kernel.is_block_float
    arithmetic = Arithmetic(block_float, tile and tile[2], tile and tile[:2])
    return replace(artifact, keys=keys, binding=binding, arithmetic=arithmetic)
