"""How to mend what keeps XRT from an NPU. Only advice comes from sysfs: pyxrt has the last word."""

import re
from pathlib import Path

from npubench.backends.xrt.identity import device_of_pci_id

PCI_DEVICES = Path("/sys/bus/pci/devices")
_AMD = "0x1022"

READ_DMESG = "read `sudo dmesg | grep amdxdna`"
INSTALL_XRT = (
    "install XRT with its Python binding and NPU plug-in (Debian and Ubuntu: python3-xrt and "
    "libxrt-npu2, version 2.17 or later), or name a Python that has pyxrt with --xrt-python"
)
FIND_ON_BUS = (
    "if this machine has an NPU, enable it in the BIOS (as NPU or IPU), run outside any virtual "
    f"machine, and {READ_DMESG}"
)
RAISE_MEMLOCK = (
    "raise the memlock limit: put the line `* - memlock unlimited` in "
    "/etc/security/limits.d/npu.conf, and log in again. A service, such as a CI runner, ignores "
    "that file: run `sudo systemctl edit UNIT`, add LimitMEMLOCK=infinity under [Service], and "
    "restart it"
)
_ONE_RELEASE = "install the driver, firmware and plug-in of one release of AMD's xdna-driver"
MATCH_FIRMWARE = f"if it fails again, the firmware may not match the driver: {_ONE_RELEASE}"
_LOAD_DRIVER = (
    f"load the amdxdna driver, which needs Linux 6.14 or later and linux-firmware, and {READ_DMESG}"
    '. If that says "Incompatible firmware protocol", the firmware is too new for the driver: '
    f"move to Linux 7.0 or later, go back to an older linux-firmware, or {_ONE_RELEASE}. "
    "Then reboot"
)
_INSTALL_PLUG_IN = (
    f"install XRT's NPU plug-in (libxrt-npu2, or xrt-plugin-amdxdna). If you have it, {READ_DMESG}"
)
_JOIN_GROUP = (
    "join the group that owns /dev/accel: `sudo usermod -aG render $USER`, and log in again"
)
_ENABLE_IOMMU = (
    f'{READ_DMESG}. "SVA bind device failed" means that the IOMMU cannot share addresses with the '
    "NPU: enable the IOMMU in the BIOS, take amd_iommu=off and iommu=pt off the kernel's command "
    "line, and use a kernel with CONFIG_AMD_IOMMU and CONFIG_IOMMU_SVA. If it says nothing, check "
    "that you may write to /dev/accel/accel0, and reload the driver"
)
_CLOSE_OTHERS = "close other programs that use the NPU, since all share a few contexts"
_REFUSED_BUFFER = (
    f'{READ_DMESG}. "Heap BO is not supported on CMA platform" is a fault of some drivers on a '
    f"kernel with CMA, and otherwise XRT does not match the driver: {_ONE_RELEASE}, the newest"
)
_OLD_DRIVER = f"update the driver, which lacks a query that this XRT makes: {_ONE_RELEASE}"
_MIXED_LIBRARIES = (
    "use one version of XRT: pyxrt, its libraries and its NPU plug-in do not match. Remove the "
    "other installation (the distribution's, or /opt/xilinx/xrt) or take it off LD_LIBRARY_PATH "
    "and PYTHONPATH. `ldd` on the file that the error names shows which libraries it gets"
)
_FIND_LIBRARY = (
    "install the library that the error names, or for AMD's packages run "
    "`source /opt/xilinx/xrt/setup.sh`"
)

# XRT's errors are only text. Its versions differ in the sign of an error number. The first wins.
_CURES = (
    (r"Permission denied", _JOIN_GROUP),
    (r"mmap.*err=-?11\b", RAISE_MEMLOCK),
    (r"Failed to open KMQ device|Open /dev/accel/\w+ failed", _ENABLE_IOMMU),
    (r"CREATE_HWCTX", _CLOSE_OTHERS),
    (r"CREATE_BO.*err=-?22\b", _REFUSED_BUFFER),
    (r"GET_(INFO|ARRAY).*err=-?(95|22)\b", _OLD_DRIVER),
    (r"undefined symbol|version `[^']*' not found", _MIXED_LIBRARIES),
    (r"cannot open shared object file", _FIND_LIBRARY),
)
_PYTHON_NEEDED = re.compile(r"(?:compiled for Python |libpython)(3\.\d+)")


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
    if needed := _PYTHON_NEEDED.search(error):
        return use_python(needed[1])
    return next((cure for pattern, cure in _CURES if re.search(pattern, error)), "")


def use_python(version: str) -> str:
    return (
        f"install Python {version}, and put python{version} on the PATH or name it with "
        "--xrt-python. npubench itself can stay in the Python that it has"
    )


def is_shortage(error: str) -> bool:
    """Whether a design that failed to load might fit once others are unloaded."""
    return cure_for(error) in (RAISE_MEMLOCK, _CLOSE_OTHERS) or "CREATE_BO" in error


def with_cure(problem: str, cure: str) -> str:
    return f"{problem}. To mend it, {cure}" if cure else problem


def with_known_cure(error: str) -> str:
    return with_cure(error, cure_for(error))
