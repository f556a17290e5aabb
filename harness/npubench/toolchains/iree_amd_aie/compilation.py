"""Compiling one piece of MLIR: in one go, or in three stages around a pipeline of our choice."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from npubench.cache import cached
from npubench.errors import InputError
from npubench.matrix.binaries import read_binaries
from npubench.toolchains.interface import CompileError, UnsupportedError
from npubench.toolchains.iree_amd_aie import printing
from npubench.toolchains.iree_amd_aie.installation import Installation
from npubench.toolchains.iree_amd_aie.ir_facts import Sizes, require_one_dispatch, tile_and_block
from npubench.toolchains.iree_amd_aie.pass_pipeline import HEADING, PassPipeline
from npubench.toolchains.iree_amd_aie.unregistered import scripts_of
from npubench.toolchains.iree_amd_aie.workspace import SOURCE, Workspace, workspace

MODULE = "module.vmfb"

_PRINT_TILING = "--mlir-print-ir-after=iree-amdaie-lowering-strategy"
_CONFIGURED, _TRANSLATED, _DUMP = "configured.mlir", "translated.mlir", "dump"
_FINISH = (f"--iree-hal-dump-executable-files-to={_DUMP}", "-o", MODULE)
_TRANSLATE = ("--compile-to=executable-targets", "-o", _TRANSLATED)
_CACHE_FORMAT = "2"


class Compiled(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    xclbin: bytes
    insts: bytes
    device: str
    configured: str  # the IR that enters the pipeline
    seconds: float
    files: dict[str, str]  # the input, the commands and the log


@dataclass(frozen=True)
class Compilation:
    """`inputs` is the content of all else that the result depends on, such as Peano."""

    installation: Installation
    mlir: str
    flags: tuple[str, ...]
    inputs: str

    def plain(self) -> Compiled:
        def steps(space: Workspace) -> None:
            self.configure(space)
            space.seconds = 0
            self._compile(space, SOURCE, *_FINISH)

        return self._compiled("plain", steps)

    def replay(self, pipeline: PassPipeline) -> Compiled:
        def steps(space: Workspace) -> None:
            self.configure(space)
            self.translate_and_finish(space, pipeline)

        return self._compiled(f"{pipeline}{scripts_of(pipeline)}", steps)

    def printed_pipeline(self) -> str | None:
        """Only a build with assertions prints it. The commands may well fail after they have."""

        def printed() -> bytes:
            with workspace(self.mlir, self.installation.timeout_s) as space:
                with suppress(CompileError):
                    self._compile(space, SOURCE, printing.PRINT, *_TRANSLATE)
                if printing.is_cut(space.log):
                    with suppress(CompileError):
                        flags = printing.PRINT, printing.TO_ITS_END
                        self._compile(space, SOURCE, *flags, *_TRANSLATE)
                if HEADING not in space.log:
                    raise CompileError("it printed no pipeline")  # which is not cached
                return space.log.encode()

        try:
            return self._cached("pipeline", printed).decode()
        except CompileError:
            return None

    def tiling(self) -> tuple[Sizes, Sizes] | None:
        """The pipeline chooses the sizes early on, and has dropped them again by its end."""

        def printed() -> bytes:
            with workspace(self.mlir, self.installation.timeout_s) as space:
                return self._compile(space, SOURCE, _PRINT_TILING, *_TRANSLATE).encode()

        try:
            return tile_and_block(self._cached("tiling", printed).decode())
        except CompileError:
            return None

    def configure(self, space: Workspace) -> None:
        self._compile(space, SOURCE, "--compile-to=executable-configurations", "-o", _CONFIGURED)
        require_one_dispatch(space.read(_CONFIGURED))

    def translate_and_finish(self, space: Workspace, pipeline: PassPipeline) -> None:
        assert self.installation.iree_opt
        for name, text in scripts_of(pipeline).items():
            space.write(name, text)
        passes = f"--pass-pipeline={pipeline}"
        space.run(self.installation.iree_opt, _CONFIGURED, passes, "-o", _TRANSLATED)
        self._compile(space, _TRANSLATED, "--compile-from=executable-targets", *_FINISH)

    def _compile(self, space: Workspace, source: str, *arguments: str) -> str:
        return space.run(self.installation.iree_compile, source, *self.flags, *arguments)

    def _compiled(self, way: str, steps: Callable[[Workspace], None]) -> Compiled:
        def build() -> bytes:
            with workspace(self.mlir, self.installation.timeout_s) as space:
                steps(space)
                return _collect(space).model_dump_json().encode()

        return Compiled.model_validate_json(self._cached(way, build))

    def _cached(self, way: str, build: Callable[[], bytes]) -> bytes:
        def checked() -> bytes:
            content = build()
            if self.installation.was_rebuilt:
                raise CompileError(f"{self.installation.root} was rebuilt during the run")
            return content

        compiler = self.installation.content, self.installation.version
        key = (_CACHE_FORMAT, *compiler, self.inputs, way, self.mlir, *self.flags)
        if key not in self.installation.failures:
            try:
                return cached("iree-amd-aie", key, checked)
            except CompileError as error:
                self.installation.failures[key] = error
        raise self.installation.failures[key]


def _collect(space: Workspace) -> Compiled:
    dump = space.folder / _DUMP
    streams = sorted(dump.rglob("*.npu_inst.txt"))
    if not streams:
        raise CompileError("the compiler wrote no *.npu_inst.txt", space.files)
    if len(streams) > 1:
        raise UnsupportedError(f"IREE makes {len(streams)} dispatches of it, and npubench runs one")
    if any(dump.rglob("*.ctrlpkt_inst.txt")):
        raise UnsupportedError("npubench cannot launch a design that control packets configure")
    (insts,) = streams
    image = insts.with_name(insts.name.removesuffix(".npu_inst.txt") + ".pdi")
    if not image.exists():
        image = insts.with_name("design.pdi")  # all that the xrt HAL leaves beside its xclbin
    try:
        binaries = read_binaries(str(image), str(insts))
    except InputError as error:
        cause = str(error).replace(f"{space.folder}/", "")
        raise CompileError(f"the compiler's output cannot be used: {cause}", space.files) from None
    return Compiled(
        xclbin=binaries.xclbin,
        insts=binaries.insts,
        device=binaries.device,
        configured=space.read(_CONFIGURED),
        seconds=space.seconds,
        files=space.files,
    )
