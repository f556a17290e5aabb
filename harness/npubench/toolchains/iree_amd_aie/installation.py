"""The tools of one build of IREE, and what tells it from another."""

import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from npubench.errors import UnavailableError
from npubench.matrix.compilers import Compiler
from npubench.toolchains.fingerprints import fingerprint
from npubench.toolchains.interface import CompileError
from npubench.toolchains.iree_amd_aie.workspace import workspace

TARGET = "amd-aie"

_TOOL_FOLDERS = (".", "bin", "tools")
_LIBRARY_FOLDERS = (".", "lib", "lib64", "lib*/python*/site-packages/iree/compiler/_mlir_libs")
_QUESTION_TIMEOUT_S = 120


class Installation:
    """An install folder or a build folder."""

    def __init__(self, compiler: Compiler) -> None:
        self.root, self.timeout_s = compiler.root, compiler.timeout_s
        # A step that many variants share must not hang for each of them.
        self.failures: dict[object, CompileError] = {}
        self._where = f"--compiler {compiler.label}"
        if not (iree_compile := self._tool("iree-compile")):
            raise UnavailableError(
                f"{self._where}: there is no iree-compile in {self.root}, or in its bin or tools"
            )
        self.iree_compile, self.iree_opt = iree_compile, self._tool("iree-opt")

    def require_target(self) -> None:
        _ = self.version  # shows that it runs at all
        try:
            listing = self._ask("--iree-hal-list-target-backends")
        except CompileError:
            return  # the first compile will tell
        if TARGET not in listing.split():
            raise UnavailableError(
                f"{self._where}: {self.iree_compile} lacks the {TARGET} target. IREE's wheels "
                "never have it: give the install or build folder of a build of iree-amd-aie"
            )

    @cached_property
    def version(self) -> str:
        try:
            return self._ask("--version")
        except CompileError as error:
            raise UnavailableError(f"{self._where}: {self.iree_compile}: {error}") from None

    @cached_property
    def content(self) -> str:
        """As it was when first asked for."""
        return fingerprint(self._files())

    @property
    def was_rebuilt(self) -> bool:
        return self.content != fingerprint(self._files())

    @property
    def commit(self) -> str:
        """`--version` has at most IREE's revision, which the plug-in's branches share."""
        revision = re.search(r"IREE compiler version .*@ *([0-9a-f]{7,12})", self.version)
        return f"{revision[1]}+{self.content[:8]}" if revision else f"build-{self.content[:12]}"

    def _tool(self, name: str) -> Path | None:
        found = (shutil.which(self.root / folder / name) for folder in _TOOL_FOLDERS)
        return next(map(Path, filter(None, found)), None)

    def _files(self) -> Iterator[Path]:
        """The tools are small launchers. The compiler itself is a shared library near them."""
        for tool in filter(None, (self.iree_compile, self.iree_opt)):
            yield tool
            for base in {self.root, *tool.parents[:2], *tool.resolve().parents[:2]}:
                for folder in _LIBRARY_FOLDERS:
                    yield from base.glob(f"{folder}/*IREECompiler.*")

    def _ask(self, flag: str) -> str:
        with workspace("", _QUESTION_TIMEOUT_S) as space:
            return space.run(self.iree_compile, flag)
