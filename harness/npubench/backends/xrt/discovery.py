"""Looks for a Python that has pyxrt, and through it for an NPU."""

import os
import re
import shutil
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from npubench.backends.xrt import advice
from npubench.backends.xrt.identity import Npu, identify
from npubench.backends.xrt.process import Child, Python, XrtError
from npubench.npu.device import DEVICES

_SYSTEM_PYTHON = "/usr/bin/python3"
_AMD_ROOT = "/opt/xilinx/xrt"


@dataclass(frozen=True)
class Discovery:
    """A usable NPU, or else the problem. `is_present`: there is an NPU, usable or not."""

    npu: Npu | None = None
    pyxrt: str = ""  # which Python has it, and where
    is_present: bool = False
    problem: str = ""
    cure: str = ""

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
    best = max(discoveries, key=lambda discovery: (discovery.is_present, bool(discovery.pyxrt)))
    if best.pyxrt or python:
        return best
    tried = ", ".join(dict.fromkeys(candidate.executable for candidate in candidates(None)))
    # A pyxrt that is there and fails says more than one that is absent.
    faults = [
        discovery.problem for discovery in discoveries if "No module named" not in discovery.problem
    ]
    return _without_pyxrt("; ".join([f"no Python has pyxrt (tried {tried})", *faults]))


def candidates(python: str | None) -> list[Python]:
    root = Path(os.environ.get("XILINX_XRT") or _AMD_ROOT)
    modules = sorted((root / "python").glob("pyxrt*"))
    if python:
        return [Python(python), *([Python(python, root)] if modules else [])]
    usual = [sys.executable, shutil.which("python3"), shutil.which(_SYSTEM_PYTHON)]
    found = [Python(executable) for executable in usual if executable]
    for module in modules:
        # The module works in one minor version of Python, which its name gives.
        tag = re.search(r"cpython-3(\d+)", module.name)
        if executable := shutil.which(f"python3.{tag[1]}" if tag else "python3"):
            found.append(Python(executable, root))
    return list(dict.fromkeys(found))


def _probe(python: Python) -> Discovery:
    try:
        with closing(Child(python)) as child:
            reply = child.open()
    except XrtError as error:
        return _without_pyxrt(f"{python.executable}: {error}")
    if "import_error" in reply:
        return _without_pyxrt(f"{python.executable} cannot import pyxrt: {reply['import_error']}")
    pyxrt = f"{reply['pyxrt']}, in {python.executable}"
    if not reply["devices"]:
        on_bus = advice.npu_on_bus()
        cure = advice.cure_for_unseen(on_bus) if on_bus else ""
        return Discovery(None, pyxrt, on_bus is not None, "XRT finds no NPU", cure)
    if refusal := reply.get("refusal"):
        return Discovery(None, pyxrt, True, refusal, advice.cure_for(refusal))
    npu = identify(python, reply["info"])
    unknown = f"{reply['info'].get('name', 'it')} is neither an {' nor an '.join(DEVICES)}"
    return Discovery(npu, pyxrt, True, "" if npu else unknown)


def _without_pyxrt(problem: str) -> Discovery:
    return Discovery(None, "", advice.npu_on_bus() is not None, problem, advice.INSTALL_XRT)
