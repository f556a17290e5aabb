"""Which NPU XRT has opened, and with which versions."""

import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from npubench.backends.interface import Figures
from npubench.backends.xrt.process import Python
from npubench.npu.device import DEVICES

VIRTUAL_ADDRESS = "fffe:00:00.1"  # of the NPU of `npubench emulate`, in a domain of its own


@dataclass(frozen=True)
class Npu:
    python: Python
    device: str
    name: str
    address: str  # on the PCI bus
    provenance: Figures

    @property
    def is_virtual(self) -> bool:
        """Then a clock shows only how long the simulator took."""
        return self.address == VIRTUAL_ADDRESS


def device_of_pci_id(pci_id: str) -> str | None:
    number = pci_id.lower().removeprefix("0x")
    return next((name for name, device in DEVICES.items() if device.pci_id == number), None)


def identify(python: Python, info: Mapping[str, str]) -> Npu | None:
    """None for a device of another architecture."""
    name = info.get("name", "")
    if pci_id := _field(info, "pcie_info", "device"):
        device = device_of_pci_id(pci_id)
    else:  # an older XRT gives only the name
        named = (d for d in DEVICES.values() if any(w in name.lower() for w in d.foreign_names))
        device = next((each.name for each in named), None)
    if device is None:
        return None
    provenance: Figures = {
        "xrt_version": _field(info, "host", "version"),
        "driver_version": _driver_version(info),
        "firmware_version": info.get("firmware", "").strip() or None,
        "power_mode": _field(info, "platform", "platforms", 0, "status", "power_mode"),
    }
    if (address := info.get("bdf", "")) == VIRTUAL_ADDRESS:
        provenance = {"xrt_version": provenance["xrt_version"]}
    return Npu(python, device, name, address, provenance)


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
