"""Designs loaded on the NPU. A failure ends the session, and the next one has a new child."""

from collections.abc import Hashable, Sequence
from itertools import count

from npubench.backends.interface import DRIVER_LIMIT_S
from npubench.backends.xrt import advice
from npubench.backends.xrt.child import Message, Reply
from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.process import Child, XrtError
from npubench.status import Status

_SLOWEST_BYTES_PER_S = 20e6
# The child's own wait must run out first, since it can tell which launch hung.
_PATIENCE = 1.5
_SET_UP_S = 10
_SIMULATION_S = 86_400  # a virtual NPU ends a hung launch by itself, however slowly


class LaunchError(XrtError):
    completed = 0  # launches of the same request before the one that failed


class Session:
    """Every method raises XrtError."""

    def __init__(self, npu: Npu, timeout_s: float) -> None:
        self._timeout_s = _SIMULATION_S if npu.is_virtual else timeout_s
        self._numbers = count()
        self.loaded: dict[Hashable, int] = {}
        self._child = Child(npu.python)
        try:
            reply = self._child.open()
            if "info" not in reply:
                problem = reply.get("refusal", "XRT no longer finds the NPU")
                raise XrtError(advice.with_known_cure(problem))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._child.close()

    def load(self, design: Hashable, xclbin: bytes, insts: bytes, sizes: Sequence[int]) -> None:
        number = next(self._numbers)
        self._set_up({"do": "load", "design": number, "buffers": sizes}, sum(sizes), xclbin, insts)
        self.loaded[design] = number

    def unload(self, design: Hashable) -> None:
        self._set_up({"do": "unload", "design": self.loaded.pop(design)}, 0)

    def write(self, design: Hashable, buffers: Sequence[bytes]) -> None:
        request = {"do": "write", "design": self.loaded[design]}
        self._set_up(request, sum(map(len, buffers)), *buffers)

    def read(self, design: Hashable, index: int, size: int) -> bytes:
        _, (content,) = self._set_up(
            {"do": "read", "design": self.loaded[design], "index": index}, size
        )
        return content[:size]

    def launch(self, design: Hashable, most: int = 1, seconds: float = 0) -> list[float]:
        """Microseconds from submit to the end of the wait, for one launch or more."""
        request = {
            "do": "launch",
            "design": self.loaded[design],
            "most": most,
            "seconds": seconds,
            "wait_ms": round(self._timeout_s * 1000),
        }
        reply, _ = self._child.ask(request, seconds + _PATIENCE * self._timeout_s)
        if "failure" in reply:
            error = _launch_error(reply["failure"], reply["after_ns"] / 1e9)
            error.completed = len(reply["ns"])
            raise error
        return [ns / 1000 for ns in reply["ns"]]

    def _set_up(self, request: Message, size: int, *blobs: bytes) -> Reply:
        seconds = max(_SET_UP_S, self._timeout_s) + size / _SLOWEST_BYTES_PER_S
        return self._child.ask(request, seconds, blobs)


def _launch_error(failure: str, seconds: float) -> LaunchError:
    """`failure` is a command's final state, or the text of what XRT raised."""
    state = failure.removeprefix("ERT_CMD_STATE_")
    if "unexpected command state" in failure:  # what a wait that runs out raises from XRT 2.20 on
        return LaunchError(f"the NPU had not finished after {seconds:.1f} s", Status.TIMEOUT)
    if state == failure:
        return LaunchError(f"XRT failed: {failure}")
    # Some drivers end a stalled command as ABORT.
    timed_out = state == "TIMEOUT" or (state == "ABORT" and seconds >= DRIVER_LIMIT_S)
    return LaunchError(
        f"the command ended in state {state} after {seconds:.1f} s",
        Status.TIMEOUT if timed_out else Status.ERROR,
        may_be_wedged=state == "ABORT",
    )
