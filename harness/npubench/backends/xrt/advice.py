"""How to mend what keeps XRT from an NPU. Only advice comes from sysfs: pyxrt has the last word."""

from pathlib import Path

from npubench.backends.xrt.identity import device_of_pci_id

PCI_DEVICES = Path("/sys/bus/pci/devices")
_AMD = "0x1022"

INSTALL_XRT = (
    "install XRT with its Python binding and NPU plug-in (Debian and Ubuntu: python3-xrt and "
    "libxrt-npu2, version 2.17 or later), or name a Python that has pyxrt with --xrt-python"
)
_LOAD_DRIVER = (
    "load the amdxdna driver, which needs Linux 6.14 or later and linux-firmware, "
    "and read `sudo dmesg | grep amdxdna`"
)
_INSTALL_PLUG_IN = "install XRT's NPU plug-in (libxrt-npu2, or xrt-plugin-amdxdna)"
_JOIN_GROUP = (
    "join the group that owns /dev/accel: `sudo usermod -aG render $USER`, and log in again"
)
_RAISE_MEMLOCK = (
    "raise the memlock limit: put the line `* - memlock unlimited` in "
    "/etc/security/limits.d/npu.conf (for a service, LimitMEMLOCK=infinity), and log in again"
)
_CLOSE_OTHERS = "close other programs that use the NPU, since all share a few contexts"


def npu_on_bus() -> Path | None:
    for device in sorted(PCI_DEVICES.glob("*")):
        try:
            vendor, pci_id = ((device / name).read_text().strip() for name in ("vendor", "device"))
        except OSError:
            continue
        if vendor == _AMD and device_of_pci_id(pci_id):
            return device
    return None


def cure_for_unseen(device: Path) -> str:
    """For an NPU on the bus that XRT does not list."""
    return _INSTALL_PLUG_IN if (device / "driver").exists() else _LOAD_DRIVER


def cure_for(error: str) -> str:
    """For what XRT raised. Empty if none is known."""
    if "Permission denied" in error:
        return _JOIN_GROUP
    if "mmap" in error and ("err=-11" in error or "err=11" in error):
        return _RAISE_MEMLOCK
    return _CLOSE_OTHERS if "CREATE_HWCTX" in error else ""


def is_shortage(error: str) -> bool:
    """Whether a design that failed to load might fit once others are unloaded."""
    return cure_for(error) in (_RAISE_MEMLOCK, _CLOSE_OTHERS) or "CREATE_BO" in error


def with_cure(problem: str, cure: str) -> str:
    return f"{problem}. To mend it, {cure}" if cure else problem
