"""Which back end runs a sweep."""

import logging

from npubench.backends.interface import Backend
from npubench.backends.simulated import Simulator
from npubench.cases.spelling import fold, suggestion
from npubench.errors import InputError, UnavailableError

_NAMES = ("auto", "sim", "xrt")
_NO_XRT = "this release of npubench cannot drive an NPU"

_log = logging.getLogger(__name__)


def select_backend(name: str, simulator: Simulator) -> Backend:
    match fold(name):
        case "sim":
            return simulator
        case "auto":
            _log.warning("Simulating, because %s. Latencies are modelled.", _NO_XRT)
            return simulator
        case "xrt":
            raise UnavailableError(f"--backend xrt: {_NO_XRT}. Use --backend sim.")
    raise InputError(f"unknown --backend '{name}': {suggestion(name, _NAMES)}")
