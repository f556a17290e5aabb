"""Whether the NPU still works, and what to do if not."""

import logging
import os
import subprocess
from contextlib import closing

from npubench.backends.xrt import advice
from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.process import XrtError, XrtOptions
from npubench.backends.xrt.session import Session
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.errors import UnavailableError
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Pack

CANARY_BYTES = 4096
RESET_ADVICE = f"{advice.READ_DMESG}, and reload that driver or reboot"
_RECOVERY_S = 600
_STANDARD_ERROR = 2

_log = logging.getLogger(__name__)


def canary_fault(npu: Npu, options: XrtOptions) -> str | None:
    """Why a small copy fails in a new child. None if it works."""
    copy = Pack("copy", (CANARY_BYTES // DType.I32.bytes,), DType.I32)
    design = compile_design(copy, Options(device=npu.device, columns=1))
    data = os.urandom(CANARY_BYTES)
    try:
        with closing(Session(npu, options.timeout_s)) as session:
            session.load(copy, design.xclbin, design.insts, [CANARY_BYTES] * 2)
            session.write(copy, [data, bytes(CANARY_BYTES)])
            session.launch(copy)
            return None if session.read(copy, 1, CANARY_BYTES) == data else "its output is wrong"
    except XrtError as error:
        return advice.with_known_cure(str(error))


def ensure_working(npu: Npu, options: XrtOptions) -> None:
    """Raises UnavailableError unless the canary passes, at once or after the user's command."""
    fault = canary_fault(npu, options)
    if fault is None:
        return
    remedy = f"To mend it, {RESET_ADVICE}; --recover-command can do so unattended"
    if command := options.recover_command:
        _log.warning("The NPU fails even a small copy: %s. Running: %s", fault, command)
        remedy = f"--recover-command {_run(command)}, and did not mend it"
        fault = canary_fault(npu, options)
    if fault:
        raise UnavailableError(
            f"the NPU has stopped working, and fails even a small copy: {fault}. {remedy}. "
            "Every finished row is saved"
        )


def _run(command: str) -> str:
    try:
        done = subprocess.run(command, shell=True, stdout=_STANDARD_ERROR, timeout=_RECOVERY_S)
    except subprocess.TimeoutExpired:
        return f"was stopped after {_RECOVERY_S} s"
    return f"ended with status {done.returncode}"
