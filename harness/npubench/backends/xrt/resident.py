"""One design that stays loaded on the NPU, for launches on buffers that the caller chooses."""

import weakref
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.lock import exclusive
from npubench.backends.xrt.session import Session
from npubench.npu.device import WORD


class Resident:
    """It is of no more use once a method has raised XrtError."""

    def __init__(self, npu: Npu, xclbin: bytes, insts: bytes, timeout_s: float) -> None:
        self._npu, self._files = npu, (xclbin, insts)
        self._session = Session(npu, timeout_s)
        self._sizes: list[int] | None = None  # of the buffers with which it is loaded
        self._held: dict[int, NDArray[np.uint8]] = {}  # the constants that the NPU has already
        self.close = weakref.finalize(self, self._session.close)

    def launch(
        self,
        buffers: Sequence[NDArray[np.uint8]],
        outputs: Collection[int],
        reloads: bool,
        constants: Collection[int] = (),
    ) -> float:
        """Gives the microseconds that it took. With `reloads`, it starts from a fresh load."""
        session = self._session
        sizes = [buffer.size or WORD for buffer in buffers]  # XRT has no empty one
        with exclusive(self._npu):
            if reloads or sizes != self._sizes:
                if self._sizes is not None:
                    session.unload(None)
                session.load(None, *self._files, sizes)
                self._sizes, self._held = sizes, {}
            new = (b"" if self._held.get(i) is b else b.tobytes() for i, b in enumerate(buffers))
            session.write(None, list(new))
            self._held = {index: buffers[index] for index in constants}
            (latency_us,) = session.launch(None)
            results = {index: session.read(None, index, buffers[index].size) for index in outputs}
        for index, result in results.items():
            buffers[index][:] = np.frombuffer(result, np.uint8)
        return latency_us
