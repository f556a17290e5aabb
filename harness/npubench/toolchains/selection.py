"""Which toolchain builds a case."""

from npubench.cases.case import Case
from npubench.toolchains.builtin import Builtin
from npubench.toolchains.interface import Toolchain
from npubench.toolchains.prebuilt import Prebuilt


class Toolchains:
    """Those of one run."""

    def __init__(self) -> None:
        self._by_name: dict[object, Toolchain] = {"builtin": Builtin(), "prebuilt": Prebuilt()}

    def for_case(self, case: Case) -> Toolchain:
        return self._by_name[case.keys["toolchain"]]
