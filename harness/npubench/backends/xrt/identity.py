"""Which NPU XRT has opened, and with which versions."""

import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from npubench.backends.xrt.process import Python

Device = Literal["npu1", "npu4"]

DEVICE_BY_PCI_ID: dict[str, Device] = {"1502": "npu1", "17f0": "npu4"}
_CONTEXTS = {"npu1": 6, "npu4": 16}
# For an XRT that gives no PCI id.
_DEVICE_BY_NAME: dict[str, Device] = {
    **dict.fromkeys(("npu1", "phoenix"), "npu1"),
    **dict.fromkeys(("npu4", "npu5", "npu6", "strix", "krackan", "gorgon"), "npu4"),
}


@dataclass(frozen=True)
class Npu:
    python: Python
    device: Device
    name: str
    address: str  # on the PCI bus
    provenance: Mapping[str, str | None]  # result columns

    @property
    def contexts(self) -> int:
        """The most that the whole machine can have at once."""
        return _CONTEXTS[self.device]


def identify(python: Python, info: Mapping[str, str]) -> Npu | None:
    """None for a device of another architecture."""
    name = info.get("name", "")
    if pci_id := _field(info, "pcie_info", "device"):
        device = DEVICE_BY_PCI_ID.get(pci_id.lower().removeprefix("0x"))
    else:
        device = next((d for word, d in _DEVICE_BY_NAME.items() if word in name.lower()), None)
    if device is None:
        return None
    provenance = {
        "xrt_version": _field(info, "host", "version"),
        "driver_version": _driver_version(info),
        "firmware_version": info.get("firmware", "").strip() or None,
        "power_mode": _field(info, "platform", "platforms", 0, "status", "power_mode"),
    }
    return Npu(python, device, name, info.get("bdf", ""), provenance)


def _driver_version(info: Mapping[str, str]) -> str:
    """A driver that comes with the kernel has no version but the kernel's."""
    drivers = _field(info, "host", "drivers") or ()
    versions = [d.get("version") for d in drivers if d.get("name") == "amdxdna"]
    kernel = f"{platform.system()} {platform.release()}"
    return ", ".join([*(v for v in versions if v and v != "unknown"), kernel])


def _field(info: Mapping[str, str], query: str, *path: str | int) -> Any:
    """None if this XRT does not report it."""
    try:
        node = json.loads(info[query])
        for step in path:
            node = node[step]
    except (LookupError, TypeError, ValueError):
        return None
    return node
