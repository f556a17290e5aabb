"""Runs the user's command on a virtual NPU, as if a shell had started it."""

import logging
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Thread

from npubench.backends.virtual.npu import VirtualNpu

_NOT_EXECUTABLE, _NOT_FOUND, _SIGNALLED = 126, 127, 128

_log = logging.getLogger(__name__)


class NotStartedError(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def run_command(command: Sequence[str], npu: VirtualNpu) -> int:
    """Gives its exit status, as a shell would."""
    try:
        # Our own descriptors close by themselves. Others, such as make's, are the command's.
        process = subprocess.Popen(command, env=os.environ | npu.environment(), close_fds=False)
    except OSError as error:
        status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
        raise NotStartedError(f"{command[0]}: cannot run it: {error.strerror}", status) from None
    with _signals_passed_on(process, npu):
        status = process.wait()
    if status < 0 and -status not in (signal.SIGINT, signal.SIGPIPE):
        _log.warning(
            "npubench: the command died of signal %d (%s)", -status, signal.strsignal(-status)
        )
    return _SIGNALLED - status if status < 0 else status


@contextmanager
def _signals_passed_on(process: subprocess.Popen[bytes], npu: VirtualNpu) -> Iterator[None]:
    from_keys = (signal.SIGINT, signal.SIGQUIT)
    ending = (*from_keys, signal.SIGTERM, signal.SIGHUP)

    def pass_on(number: int, _: object) -> None:
        if not (number in from_keys and _has_the_keyboard()):
            process.send_signal(number)
        if number in ending:
            Thread(target=npu.interrupt, daemon=True).start()  # a handler must not wait for a lock

    passed = (*ending, signal.SIGUSR1, signal.SIGUSR2)
    heeded = [number for number in passed if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _has_the_keyboard() -> bool:
    """Then the terminal sends Ctrl-C to the command too."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
