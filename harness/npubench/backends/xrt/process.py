"""The parent's end of the child process. No request waits for ever, whatever the child does."""

import os
import signal
import subprocess
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread
from typing import NamedTuple

from npubench.backends.xrt import child
from npubench.backends.xrt.child import Message, Reply
from npubench.status import Status

_OPEN_S = 30
_EXIT_S = 2
_LAST_WORDS_BYTES = 400


class XrtOptions(NamedTuple):
    python: str | None
    recover_command: str | None
    warm_up_s: float
    sample_s: float  # for one case, beyond the fewest rounds
    timeout_s: float  # for one launch


class XrtError(Exception):
    """Something went wrong in XRT or on the NPU. `may_be_wedged`: the NPU may not work again."""

    def __init__(self, message: str, status: Status = Status.ERROR, may_be_wedged: bool = False):
        super().__init__(message)
        self.status = status
        self.may_be_wedged = may_be_wedged or status == Status.TIMEOUT


@dataclass(frozen=True)
class Python:
    """`xrt_root` is an XRT from AMD's own packages, which no interpreter finds unaided."""

    executable: str
    xrt_root: Path | None = None

    def environment(self) -> dict[str, str]:
        """With what that installation's setup.sh would add."""
        variables = dict(os.environ)
        if self.xrt_root:
            variables["XILINX_XRT"] = str(self.xrt_root)
            for name, folder in (("PYTHONPATH", "python"), ("LD_LIBRARY_PATH", "lib")):
                paths = str(self.xrt_root / folder), variables.get(name)
                variables[name] = os.pathsep.join(filter(None, paths))
        return variables


class Child:
    def __init__(self, python: Python) -> None:
        self._printed = TemporaryFile()  # noqa: SIM115  (it lives as long as the process)
        try:
            # In a session of its own, Ctrl-C does not reach it and pass for a crash.
            self._process = subprocess.Popen(
                [python.executable, child.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._printed,
                env=python.environment(),
                start_new_session=True,
            )
        except OSError as error:
            self._printed.close()
            raise XrtError(f"it cannot be run: {error.strerror}") from None

    def open(self) -> Message:
        return self.ask({"do": "open"}, _OPEN_S)[0]

    def ask(self, request: Message, seconds: float, blobs: Sequence[bytes] = ()) -> Reply:
        # A thread does the waiting, since a child stuck in the driver may outlive even SIGKILL.
        answer = Future[Reply]()
        Thread(target=self._exchange, args=(request, blobs, answer), daemon=True).start()
        if not wait([answer], seconds).done:
            self._process.kill()
            raise XrtError(f"XRT hung, and was ended after {seconds:.3g} s", Status.TIMEOUT)
        if answer.exception():
            raise XrtError(self._death())
        reply, contents = answer.result()
        if "error" in reply:
            raise XrtError(reply["error"])
        return reply, contents

    def close(self) -> None:
        """The driver frees the contexts and buffers of a process that ends."""
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_S)
        self._printed.close()
        # Closing the raw pipes takes no lock that a thread still waiting on them could hold.
        for pipe in (self._process.stdin, self._process.stdout):
            pipe.raw.close()  # type: ignore[union-attr]

    def _exchange(self, request: Message, blobs: Sequence[bytes], answer: Future[Reply]) -> None:
        assert self._process.stdin and self._process.stdout
        try:
            child.send(self._process.stdin, request, blobs)
            answer.set_result(child.receive(self._process.stdout))
        except Exception as error:
            answer.set_exception(error)

    def _death(self) -> str:
        try:
            code = self._process.wait(_EXIT_S)
        except subprocess.TimeoutExpired:
            how = "gave an answer that cannot be read"
        else:
            how = f"ended with status {code}"
            if code < 0:
                how = f"died of signal {-code} ({signal.strsignal(-code)})"
        self._printed.seek(max(0, self._printed.seek(0, 2) - _LAST_WORDS_BYTES))
        last_words = " ".join(self._printed.read().decode(errors="replace").split())
        return f"the XRT process {how}" + (f": {last_words}" if last_words else "")
