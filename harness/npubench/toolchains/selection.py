"""Which toolchain builds a case."""

from collections.abc import Sequence

from npubench.cases.case import Case
from npubench.cases.compilers import Compiler
from npubench.toolchains.builtin import Builtin
from npubench.toolchains.interface import Toolchain
from npubench.toolchains.iree_amd_aie.toolchain import IreeAmdAie
from npubench.toolchains.prebuilt import Prebuilt


class Toolchains:
    """Those of one run."""

    def __init__(self) -> None:
        self._by_name: dict[object, Toolchain] = {"builtin": Builtin(), "prebuilt": Prebuilt()}
        self._builds: dict[Compiler, IreeAmdAie] = {}

    def require(self, cases: Sequence[Case]) -> None:
        """Raises UnavailableError, before any work, if a build that they name cannot be used."""
        for compiler in dict.fromkeys(case.compiler for case in cases):
            if compiler:
                self._build(compiler).require([c for c in cases if c.compiler == compiler])

    def for_case(self, case: Case) -> Toolchain:
        if case.compiler and case.keys["toolchain"] not in self._by_name:
            return self._build(case.compiler)
        return self._by_name[case.keys["toolchain"]]

    def _build(self, compiler: Compiler) -> IreeAmdAie:
        if compiler not in self._builds:
            self._builds[compiler] = IreeAmdAie(compiler)
        return self._builds[compiler]
