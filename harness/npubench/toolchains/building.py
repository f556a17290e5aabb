"""Compiles cases. A case that cannot be compiled has its outcome at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from npubench.compiler.errors import IllegalError
from npubench.errors import UnavailableError, describe_fault
from npubench.matrix.case import Case
from npubench.matrix.compilers import Compiler
from npubench.matrix.keys import Keys
from npubench.matrix.plan import Group
from npubench.npu.counts import Counts, count
from npubench.status import Status
from npubench.toolchains.builtin import Builtin
from npubench.toolchains.interface import Artifact, CompileError, Toolchain, UnsupportedError
from npubench.toolchains.iree_amd_aie.toolchain import IreeAmdAie
from npubench.toolchains.prebuilt import Prebuilt
from npubench.toolchains.remembering import recall_design, remember_design


@dataclass(frozen=True)
class Built:
    case: Case
    artifact: Artifact
    counts: Counts

    @property
    def keys(self) -> Keys:
        return self.artifact.keys


@dataclass(frozen=True)
class Refused:
    case: Case
    status: Status
    detail: str
    files: Mapping[str, str] = field(default_factory=dict)  # the log of a failed compile

    @property
    def keys(self) -> Keys:
        return self.case.keys


class Toolchains:
    """Those of one run."""

    def __init__(self) -> None:
        self._builtin = Builtin()
        self._by_name: dict[object, Toolchain] = {"builtin": self._builtin, "prebuilt": Prebuilt()}
        self._builds: dict[Compiler, IreeAmdAie] = {}

    def require(self, cases: Sequence[Case]) -> None:
        """Raises UnavailableError, before any work, if a build that they name cannot be used."""
        for compiler in dict.fromkeys(case.compiler for case in cases):
            if compiler:
                self._build(compiler).require([c for c in cases if c.compiler == compiler])

    def require_for_npu(self, case: Case) -> None:
        """Raises UnavailableError if its binary would be one that only the simulator can run."""
        if self.for_case(case) is self._builtin:
            try:
                self._builtin.require_for_npu(case)
            except UnavailableError as error:
                raise UnavailableError(f"{case.title} cannot go to the NPU: {error}") from None

    def for_case(self, case: Case) -> Toolchain:
        if case.compiler and case.keys["toolchain"] not in self._by_name:
            return self._build(case.compiler)
        return self._by_name[case.keys["toolchain"]]

    def _build(self, compiler: Compiler) -> IreeAmdAie:
        if compiler not in self._builds:
            self._builds[compiler] = IreeAmdAie(compiler)
        return self._builds[compiler]


def build(case: Case, toolchains: Toolchains) -> Built | Refused:
    toolchain = toolchains.for_case(case)
    try:
        artifact = toolchain.build(case)
        return Built(case, artifact, count(artifact.insts))
    except IllegalError as error:
        return Refused(case, Status.ILLEGAL, str(error))
    except UnsupportedError as error:
        return Refused(case, Status.SKIPPED, str(error))
    except CompileError as error:
        return Refused(case, error.status, str(error), error.files)
    except Exception as fault:
        return Refused(case, Status.ERROR, describe_fault(fault))


def build_and_remember(case: Case, toolchains: Toolchains) -> Built | Refused:
    result = build(case, toolchains)
    if isinstance(result, Built) and isinstance(toolchain := toolchains.for_case(case), Builtin):
        remember_design(case, toolchain, result.artifact, result.counts)
    return result


def recall_build(case: Case, toolchains: Toolchains) -> Built | None:
    toolchain = toolchains.for_case(case)
    found = recall_design(case, toolchain) if isinstance(toolchain, Builtin) else None
    return found and Built(case, *found)


def default_variant(group: Group, toolchains: Toolchains, cache: bool = False) -> Keys:
    """The value that each swept key gets when it is left out."""
    unswept = group.cases[0].without(group.swept)
    defaults = unswept.keys
    if not group.swept <= defaults.keys():
        # Only the compiler knows which tile or grid it would choose.
        recalled = recall_build(unswept, toolchains) if cache else None
        defaults = (recalled or (build_and_remember if cache else build)(unswept, toolchains)).keys
    return {key: defaults[key] for key in group.swept if key in defaults}
