"""A Dask cluster: which NPUs its workers have, and tasks that outlive a lost worker."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from npubench.errors import InputError, UnavailableError, blame
from npubench.npu.device import DEVICES

_CONNECT_S = 10
_PATIENCE_S = 15  # for a worker to join, or to be restarted
_POLL_S = 0.5
_TRANSFER_S = 120
_LOST = "the connection to the scheduler is lost"

_log = logging.getLogger(__name__)

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Task(Generic[Answer]):
    title: str
    work: Callable[[], Answer]
    device: str | None  # the tag that its worker must have


class Cluster:
    """It connects when first asked, so that bad input is found first."""

    def __init__(self, address: str) -> None:
        self._address = address

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def devices(self) -> list[str]:
        """The tags of the workers that are there once there is any."""
        self.await_workers({None})
        for name, worker in self._workers().items():
            if worker["nthreads"] > 1 and worker["resources"].keys() & DEVICES.keys():
                _log.warning("%s may simulate while it times its NPU: give it --nthreads 1", name)
        return sorted(tag for tag in self._tags() if tag)

    def await_workers(self, devices: set[str | None]) -> None:
        """None stands for a worker of any kind."""
        deadline = time.monotonic() + _PATIENCE_S
        while lacking := devices - self._tags():
            if time.monotonic() > deadline:
                device = min(filter(None, lacking), default=None)
                tag = f" --nthreads 1 --resources {device}=1" if device else ""
                raise self._unusable(
                    f"it has no worker{f' with an {device}' if device else ''}. "
                    f"Start one with: dask worker {self._address}{tag}"
                )
            time.sleep(_POLL_S)

    def run(self, tasks: Sequence[Task[Answer]]) -> Generator[Answer, None, None]:
        """Gives each task's answer once. Dask starts a lost worker's tasks again elsewhere."""
        from distributed import KilledWorker

        done: SimpleQueue[Any] = SimpleQueue()
        waiting, needed, fatal = {}, Counter(task.device for task in tasks), []
        with self._talking():
            for task in tasks:
                # An NPU's worker does first what no other can.
                only = {"resources": {task.device: 1}, "priority": 1} if task.device else {}
                future = self._client.submit(_call, task, pure=False, **only)
                future.add_done_callback(done.put)
                waiting[future.key] = task
        while waiting:
            try:
                future = done.get(timeout=_POLL_S)
            except Empty:
                self.await_workers(set(+needed))
                continue
            try:
                with self._talking(KilledWorker):
                    answer = self._fetch(future, waiting[future.key])
            except KilledWorker:
                fatal.append(waiting[future.key].title)
            else:
                yield answer
            needed[waiting.pop(future.key).device] -= 1
            future.release()
        if fatal:
            raise self._unusable(f"every worker that took {fatal[0]} died, perhaps out of memory")

    def _fetch(self, future: Any, task: Task[Answer]) -> Answer:
        while True:
            try:
                answer: Answer = future.result(timeout=_TRANSFER_S if future.done() else _POLL_S)
                return answer
            except TimeoutError:
                if future.status == "error":
                    raise
                self.await_workers({task.device})  # the answer was lost with its worker

    @cached_property
    def _client(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise UnavailableError(
                "--scheduler needs Dask: install npubench with its extra, npubench[dask]. "
                "In a checkout: pip install '.[dask]'"
            ) from None
        with blame(f"--scheduler {self._address}"):
            _require_valid(self._address)
        # It logs a traceback for each fault that this class reports in a line.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        with self._talking():
            return Client(self._address, timeout=_CONNECT_S, set_as_default=False)

    def _workers(self) -> dict[str, Any]:
        client = self._client
        if client.status != "running":
            raise self._unusable(_LOST)
        with self._talking():
            workers: dict[str, Any] = client.scheduler_info(n_workers=-1)["workers"]
        return workers

    def _tags(self) -> set[str | None]:
        return {
            tag
            for worker in self._workers().values()
            for tag in (None, *(d for d in DEVICES if worker["resources"].get(d, 0) >= 1))
        }

    @contextmanager
    def _talking(self, *let_through: type[Exception]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, (InputError, UnavailableError, *let_through)):
                raise
            if "_client" in vars(self) and self._client.status != "running":
                raise self._unusable(_LOST) from None
            root: BaseException = error
            while root.__cause__:
                root = root.__cause__
            cause = f" ({root})" if root is not error and str(root) else ""
            raise self._unusable(f"{type(error).__name__}: {error}{cause}") from None

    def _unusable(self, cause: str) -> UnavailableError:
        return UnavailableError(f"--scheduler {self._address}: {cause}")


def _require_valid(address: str) -> None:
    """A Dask client that fails on one of these stays open, and stalls the exit."""
    from distributed import Security
    from distributed.comm import get_address_host_port, parse_address

    try:
        scheme, (_, port) = parse_address(address)[0], get_address_host_port(address)
    except ValueError:
        scheme, port = "", 0
    if scheme not in ("tcp", "tls") or not 0 < port < 2**16:
        raise InputError("write tls://HOST:PORT or tcp://HOST:PORT")
    try:
        security = Security().get_connection_args("client")
    except OSError as error:
        raise InputError(f"cannot read the files in distributed.comm.tls: {error}") from None
    if scheme == "tls" and not security["ssl_context"]:
        raise InputError(
            "Dask's configuration needs ca-file and client.cert in distributed.comm.tls"
        )
    if scheme == "tcp" and security["require_encryption"]:
        raise InputError("Dask's configuration requires encryption, so write tls://HOST:PORT")


def _call(task: Task[Answer]) -> Answer:
    return task.work()
