"""What this machine has of all that npubench can use."""

import platform
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

from npubench.backends.xrt import advice
from npubench.backends.xrt.discovery import Discovery, find_npu
from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.lock import exclusive
from npubench.backends.xrt.recovery import CANARY_BYTES, RESET_ADVICE, canary_fault
from npubench.errors import UnavailableError
from npubench.npu.device import DEFAULT_DEVICE
from npubench.npu.dtypes import DType
from npubench.npu.kernels import peano_kernel
from npubench.run.settings import Settings
from npubench.toolchains.peano import HOW_TO_INSTALL, core_program, find_peano, one_block

_WIDTH = 100
_INDENT = 20
_STEADY_MODES = ("performance", "turbo")
_SET_MODE = "for steady timings, run `sudo xrt-smi configure --pmode performance`"


@dataclass(frozen=True)
class Item:
    """`missing` leaves the simulator to do the work. `BROKEN` is there and does not work."""

    state: Literal["ok", "note", "missing", "BROKEN"]
    subject: str
    finding: str
    cure: str = ""


@dataclass(frozen=True)
class Checkup:
    items: list[Item]
    verdict: str

    @property
    def is_broken(self) -> bool:
        return any(item.state == "BROKEN" for item in self.items)

    def lines(self) -> Iterator[str]:
        for item in self.items:
            yield _paragraph(f"{item.state:9}{item.subject}", item.finding)
            if item.cure:
                yield _paragraph("", f"-> {item.cure}")
        yield f"\n{self.verdict}"


def _paragraph(heading: str, text: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=heading.ljust(_INDENT),
        subsequent_indent=" " * _INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )


def check_up(xrt_python: str | None) -> Checkup:
    discovery = find_npu(xrt_python)
    hardware = list(_hardware(discovery))
    peano = _peano(discovery.npu.device if discovery.npu else DEFAULT_DEVICE)
    if discovery.npu is None:
        verdict = "`npubench run` will simulate every case, and its latencies will be modelled."
    elif any(item.state == "BROKEN" for item in hardware):
        verdict = "Until the NPU is mended, use `npubench run --backend sim`."
    elif discovery.npu.is_virtual:
        verdict = "The NPU is that of `npubench emulate`, so latencies will be modelled."
    else:
        verdict = f"`npubench run` will measure cases for {discovery.npu.device} on the NPU."
    software = (
        f"{version('npubench')}, with Python {platform.python_version()} "
        f"and IREE {version('iree-base-compiler')}"
    )
    return Checkup([Item("ok", "npubench", software), *hardware, peano], verdict)


def _hardware(discovery: Discovery) -> Iterator[Item]:
    lack: Literal["missing", "BROKEN"] = "BROKEN" if discovery.is_present else "missing"
    if not discovery.is_supported:
        yield Item("missing", "NPU", discovery.problem, discovery.cure)
        return
    if not discovery.pyxrt:
        yield Item("missing", "pyxrt", discovery.problem, discovery.cure)
        if discovery.is_present:
            seen = "present on the PCI bus, but unusable without pyxrt"
            yield Item(lack, "NPU", seen, f"mend pyxrt first, and {advice.READ_DMESG}")
        else:
            yield Item(lack, "NPU", "none on the PCI bus", advice.FIND_ON_BUS)
        return
    yield Item("ok", "pyxrt", discovery.pyxrt)
    if discovery.npu:
        yield from _npu(discovery.npu)
    else:
        present = "present but unusable: " if discovery.is_present else ""
        yield Item(lack, "NPU", present + discovery.problem, discovery.cure or advice.FIND_ON_BUS)


def _npu(npu: Npu) -> Iterator[Item]:
    if npu.is_virtual:
        yield Item("note", "NPU", f"a virtual {npu.device}, with the simulator behind it")
        return
    known = {column: str(value or "unknown") for column, value in npu.provenance.items()}
    yield Item("ok", "NPU", f"{npu.device}: {npu.name} at {npu.address}")
    for subject in ("XRT", "driver", "firmware"):
        yield Item("ok", subject, known[f"{subject.lower()}_version"])
    if known["power_mode"].lower() in _STEADY_MODES:
        yield Item("ok", "power mode", known["power_mode"])
    else:
        yield Item("note", "power mode", known["power_mode"], _SET_MODE)
    yield from _memlock()
    with exclusive(npu):
        fault = canary_fault(npu, Settings().xrt)
    if fault:
        cure = f"{RESET_ADVICE}; {advice.MATCH_FIRMWARE}"
        yield Item("BROKEN", "launch", f"a small copy fails: {fault}", cure)
    else:
        yield Item("ok", "launch", f"a copy of {CANARY_BYTES} bytes came back right")


def _memlock() -> Iterator[Item]:
    """XRT locks every buffer, so a limit that the small copy fits may still stop a large case."""
    if sys.platform == "linux":
        import resource

        limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
        if limit != resource.RLIM_INFINITY:
            finding = f"{limit / 2**20:,.0f} MiB, which a case's buffers must fit"
            yield Item("note", "memlock", finding, advice.RAISE_MEMLOCK)


def _peano(device: str) -> Item:
    try:
        peano = find_peano()
        if peano is None:
            uses = "only f32, the kernels scalar and vector, and iree-amd-aie need it"
            return Item("missing", "Peano", uses, HOW_TO_INSTALL)
        kernel = peano_kernel(device, DType.BF16)
        core_program(peano, device, one_block(device, DType.BF16, DType.F32, kernel))
        return Item("ok", "Peano", f"{peano.version}, at {peano.clang}, builds the core program")
    except UnavailableError as error:
        return Item("BROKEN", "Peano", str(error), HOW_TO_INSTALL)
