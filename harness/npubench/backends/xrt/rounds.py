"""Times the variants of a workload in turns, so that drift in the machine hits all alike."""

import math
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from npubench.backends.interface import Outcome
from npubench.backends.xrt import advice
from npubench.backends.xrt.contender import Contender
from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.process import XrtError, XrtOptions
from npubench.backends.xrt.recovery import ensure_working
from npubench.backends.xrt.session import Session
from npubench.errors import UnavailableError
from npubench.npu.device import DEVICES

_SPARE_CONTEXTS = 2  # for other programs
_LOADED_BYTES = 2**30
_COLD_AFTER_S = 4  # the driver suspends an NPU that is idle for 5


class _NoRoomError(Exception):
    """A design does not fit beside those that are loaded. It has not been launched."""


class Rounds:
    """Outlives its sessions, to remember whether the NPU is warm and what it ran last."""

    def __init__(self, npu: Npu, options: XrtOptions) -> None:
        self._npu, self._options = npu, options
        self._session: Session | None = None
        self._warm_at = -math.inf
        self._case: str | None = None
        self._case_before: str | None = None

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def measure(self, contenders: Iterable[Contender]) -> Iterator[tuple[Contender, Outcome]]:
        waiting = deque(contenders)
        while waiting:
            turns = self._admit(waiting)
            while turns:
                contender, session = turns.popleft(), self._open()
                try:
                    outcome = self._turn(contender, session)
                except _NoRoomError:
                    waiting.append(contender)
                except XrtError as error:
                    self.close()
                    yield contender, self._with_case_before(contender.failure(error))
                    if error.may_be_wedged:
                        ensure_working(self._npu, self._options)
                except Exception as fault:
                    self.close()
                    yield contender, Outcome.of_fault(fault)
                else:
                    if outcome:
                        yield contender, self._with_case_before(outcome)
                    else:
                        turns.append(contender)

    def _admit(self, waiting: deque[Contender]) -> deque[Contender]:
        """As many as can be loaded together, in groups of even size."""
        groups = math.ceil(len(waiting) / (DEVICES[self._npu.device].contexts - _SPARE_CONTEXTS))
        fitting = _LOADED_BYTES // sum(waiting[0].artifact.argument_bytes)
        size = max(1, min(math.ceil(len(waiting) / groups), fitting))
        return deque(waiting.popleft() for _ in range(size))

    def _open(self) -> Session:
        if self._session is None:
            try:
                self._session = Session(self._npu, self._options.timeout_s)
            except XrtError:
                ensure_working(self._npu, self._options)
                self._session = self._reopen()
        return self._session

    def _reopen(self) -> Session:
        try:
            return Session(self._npu, self._options.timeout_s)
        except XrtError as error:
            raise UnavailableError(f"the NPU cannot be opened again: {error}") from None

    def _turn(self, contender: Contender, session: Session) -> Outcome | None:
        """None if the contender needs another."""
        is_new = contender not in session.loaded
        is_switch = is_new or self._case != contender.case_id
        if is_new:
            self._load(contender, session)
        self._note(contender)
        if is_new:
            contender.check_before(session)
        if not (contender.checker.has_failed or self._npu.is_virtual):
            if time.monotonic() - self._warm_at > _COLD_AFTER_S:
                contender.launch(session, sys.maxsize, self._options.warm_up_s)
            contender.sampler.take_turn(partial(contender.launch, session), is_switch)
            self._warm_at = time.monotonic()
            if not contender.sampler.is_done:
                return None
            contender.check_after(session)
        return contender.finish(session)

    def _load(self, contender: Contender, session: Session) -> None:
        try:
            contender.load(session)
        except XrtError as error:
            if session.loaded and advice.is_shortage(str(error)):
                raise _NoRoomError from error
            self._note(contender)
            raise

    def _note(self, contender: Contender) -> None:
        if self._case != contender.case_id:
            self._case_before, self._case = self._case, contender.case_id

    def _with_case_before(self, outcome: Outcome) -> Outcome:
        evidence = outcome.evidence and replace(outcome.evidence, case_before=self._case_before)
        return replace(outcome, evidence=evidence)
