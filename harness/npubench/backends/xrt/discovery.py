"""Looks for a Python that has pyxrt, and through it for an NPU."""

import os
import re
import shutil
import sys
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from npubench.backends.xrt import advice
from npubench.backends.xrt.identity import Npu, identify
from npubench.backends.xrt.process import Child, Python, XrtError
from npubench.npu.device import DEVICES

_SYSTEM_PYTHON = "/usr/bin/python3"
_SYSTEM_LIBRARIES = Path("/usr/lib")
_AMD_ROOT = "/opt/xilinx/xrt"


@dataclass(frozen=True)
class Discovery:
    """A usable NPU, or else the problem. `is_present`: there is an NPU, usable or not."""

    npu: Npu | None = None
    pyxrt: str = ""  # which Python has it, and where
    is_present: bool = False
    problem: str = ""
    cure: str = ""
    is_supported: bool = True  # the operating system
    lacks_pyxrt: bool = False  # rather than having one that fails

    @property
    def reason(self) -> str:
        present = "an NPU is present but unusable: " if self.is_present else ""
        return advice.with_cure(present + self.problem, self.cure)


def find_npu(python: str | None) -> Discovery:
    """`python` is the only interpreter to try, if given."""
    discoveries = []
    for candidate in candidates(python):
        discoveries.append(discovery := _probe(candidate))
        if discovery.npu:
            return discovery
    if sys.platform != "linux":
        problem = "npubench's XRT back end is for Linux only"
        return Discovery(problem=problem, cure="measure on Linux", is_supported=False)
    best = max(discoveries, key=lambda discovery: (discovery.is_present, bool(discovery.pyxrt)))
    if best.pyxrt:
        return best
    tried = ", ".join(dict.fromkeys(candidate.executable for candidate in candidates(python)))
    absence = discoveries[0].problem if python else f"no Python has pyxrt (tried {tried})"
    # A pyxrt that is there and fails says more than one that is absent.
    if faults := [each for each in discoveries if not each.lacks_pyxrt]:
        problems = dict.fromkeys([absence, *(fault.problem for fault in faults)])
        return replace(faults[-1], problem="; ".join(problems))
    for module in (*_amds_modules(), *_SYSTEM_LIBRARIES.glob("python3*/*-packages/pyxrt*.so")):
        if version := _python_of(module):
            problem = f"{absence}; {module} is built for Python {version}"
            return replace(best, problem=problem, cure=advice.use_python(version))
    return replace(best, problem=absence)


def candidates(python: str | None) -> list[Python]:
    modules = _amds_modules()
    if python:
        return [Python(python), *(Python(python, module.parents[1]) for module in modules[:1])]
    usual = [sys.executable, shutil.which("python3"), shutil.which(_SYSTEM_PYTHON)]
    found = [Python(executable) for executable in usual if executable]
    for module in modules:
        version = _python_of(module)
        if executable := shutil.which(f"python{version or 3}"):
            found.append(Python(executable, module.parents[1]))
    return list(dict.fromkeys(found))


def _amds_modules() -> list[Path]:
    return sorted(Path(os.environ.get("XILINX_XRT") or _AMD_ROOT, "python").glob("pyxrt*"))


def _python_of(module: Path) -> str | None:
    """The module works in one minor version of Python, which its name gives."""
    tag = re.search(r"cpython-3(\d+)", module.name)
    return f"3.{tag[1]}" if tag else None


def _probe(python: Python) -> Discovery:
    try:
        child = Child(python)
    except XrtError as error:
        return _without_pyxrt(f"{python.executable}: {error}", advice.INSTALL_XRT)
    try:
        with closing(child):
            reply = child.open()
    except XrtError as error:
        cure = advice.cure_for(str(error)) or f"{advice.READ_DMESG}, or {advice.INSTALL_XRT}"
        return _without_pyxrt(f"{python.executable}: {error}", cure)
    if failure := reply.get("import_error"):
        problem = f"{python.executable} cannot import pyxrt: {failure}"
        found = _without_pyxrt(problem, advice.cure_for(failure) or advice.INSTALL_XRT)
        return replace(found, lacks_pyxrt=reply["is_absent"])
    pyxrt = f"{reply['pyxrt']}, in {python.executable}"
    if not reply["devices"]:
        on_bus = advice.npu_on_bus()
        cure = advice.cure_for_unseen(on_bus) if on_bus else ""
        return Discovery(None, pyxrt, on_bus is not None, "XRT finds no NPU", cure)
    if refusal := reply.get("refusal"):
        return Discovery(None, pyxrt, True, refusal, advice.cure_for(refusal) or advice.READ_DMESG)
    if npu := identify(python, reply["info"]):
        return Discovery(npu, pyxrt, True)
    unknown = f"{reply['info'].get('name', 'it')} is neither an {' nor an '.join(DEVICES)}"
    cure = f"look for a newer npubench. If it is one of those after all, {advice.READ_DMESG}"
    return Discovery(None, pyxrt, True, unknown, cure)


def _without_pyxrt(problem: str, cure: str) -> Discovery:
    return Discovery(None, "", advice.npu_on_bus() is not None, problem, cure)
