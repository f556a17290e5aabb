"""The queue of commands, which one thread runs in the order that they were submitted."""

from collections import deque
from collections.abc import Mapping
from threading import Condition, Thread
from time import monotonic

from npubench.backends.virtual import packets
from npubench.backends.virtual.firmware import Context, Firmware, outputs_of
from npubench.backends.virtual.memory import Buffer
from npubench.backends.virtual.packets import State

# A command starts once it is waited for, so that a forgotten wait shows. One that the program only
# polls starts after this long.
_UNAWAITED_S = 0.02
_LONG_S = 15


class Command:
    """It keeps the buffers that its program had, as the driver keeps those of a job."""

    def __init__(self, context: Context, packet: Buffer, buffers: Mapping[int, Buffer]) -> None:
        self.context, self.packet, self.buffers = context, packet, list(buffers.values())
        self.runs = packets.runs_of(packet, buffers)
        self.starts_by = monotonic() + _UNAWAITED_S
        self.is_done = False

    def will_write(self, buffer: Buffer, offset: int, size: int) -> bool:
        """An earlier launch's output may well be synced while another part is written."""
        return any(
            (written == buffer.size or not buffer.output_of)
            and place.offset < offset + size
            and offset < place.offset + written
            for run in self.runs
            for place, written in outputs_of(run, self.buffers)
            if place.buffer is buffer
        )


class Scheduler:
    """`turn` guards all of the driver's state. Hold it to call any method but `close`."""

    def __init__(self, firmware: Firmware) -> None:
        self.turn, self._firmware = Condition(), firmware
        self.pending: deque[Command] = deque()
        self._is_closed = False
        Thread(target=self._work, daemon=True).start()

    def submit(self, command: Command) -> None:
        self.pending.append(command)
        self.turn.notify_all()

    def wait(self, command: Command) -> None:
        """It has no limit, since the program's own is meant for an NPU and not for a simulation."""
        for each in self.pending:
            each.starts_by = 0
        self.turn.notify_all()
        if not self.turn.wait_for(lambda: command.is_done, _LONG_S):
            self._firmware.journal.tell(
                f"still simulating {self._firmware.journal.next_launch}. "
                "The first after installing also compiles the simulator, for a while",
                once_for="long",
            )
            self.turn.wait_for(lambda: command.is_done)

    def finish(self, command: Command, state: State, failed_run: int = 0) -> None:
        if not command.is_done:
            packets.finish(command.packet, command.runs, state, failed_run)
            command.is_done = True
            self.pending.remove(command)
            self.turn.notify_all()

    def abort(self, context: Context | None = None) -> None:
        """The commands of one context, or all."""
        for command in list(self.pending):
            if context in (None, command.context):
                self.finish(command, State.ABORT)
                self._firmware.journal.aborted += 1

    def close(self) -> None:
        with self.turn:
            self._is_closed = True
            self.abort()
            self.turn.notify_all()

    def _work(self) -> None:
        while command := self._next():
            self._run(command)

    def _next(self) -> Command | None:
        with self.turn:
            while not self._is_closed:
                delay = self.pending[0].starts_by - monotonic() if self.pending else None
                if delay is not None and delay <= 0:
                    return self.pending[0]
                self.turn.wait(delay)
        return None

    def _run(self, command: Command) -> None:
        state, done = State.COMPLETED, 0
        while state is State.COMPLETED and done < len(command.runs) and not command.is_done:
            state = self._firmware.run(
                command.context, command.runs[done], command.buffers, lambda: not command.is_done
            )
            done += 1
        with self.turn:
            self.finish(command, state, done - 1)
