"""Spreads a run over a Dask cluster. Workers get whole cases, and need none of the user's files."""

import logging
import platform
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from queue import Empty, SimpleQueue
from typing import Any

from npubench.backends.choice import Backends
from npubench.backends.simulated import Simulator
from npubench.errors import InputError, UnavailableError, blame
from npubench.matrix.case import Case
from npubench.matrix.plan import Group
from npubench.npu.device import DEVICES
from npubench.run.execute import Announce, Executor, Finished
from npubench.run.resume import code_contents
from npubench.run.settings import Settings
from npubench.toolchains.building import Built

_CONNECT_S = 10
_PATIENCE_S = 15  # for a worker to join, or to be restarted
_POLL_S = 0.5
_TRANSFER_S = 120
# Each task computes its workload's references again, so it should not be much smaller.
_SIMULATIONS_A_TASK = 16
_LOST = "the connection to the scheduler is lost"

_log = logging.getLogger(__name__)

Answer = list[Finished]


@dataclass(frozen=True)
class Task:
    title: str
    work: Callable[[], Answer]
    device: str | None  # the tag that its worker must have


class ClusterExecutor(Executor):
    def __init__(self, settings: Settings, cluster: "Cluster") -> None:
        super().__init__(settings)
        self.backends = replace(self.backends, cluster_devices=lambda: cluster.devices)
        self._cluster = cluster

    def require(self, cases: Sequence[Case]) -> None:
        self._require_workable(cases)
        devices = {str(case.keys["device"]) for case in cases}
        self._cluster.await_workers({d if self.backends.measures(d) else None for d in devices})
        if not self.backends.shuns_npu:
            for device in sorted(d for d in devices if not self.backends.measures(d)):
                _log.warning("Simulating %s, as no worker has one. Latencies are modelled.", device)

    def run(self, groups: Sequence[Group], announce: Announce) -> Generator[Finished, None, None]:
        announce("running on the cluster")
        tasks = [task for group in groups for task in self._tasks(group)]
        with closing(self._cluster.run(tasks)) as answers:
            for finished in answers:
                yield from finished

    def _tasks(self, group: Group) -> Iterator[Task]:
        title, device = group.cases[0].title, str(group.cases[0].keys["device"])
        contents = code_contents(group.cases, self.toolchains)
        # A worker runs as many tasks at once as it has threads.
        settings = replace(self.settings, matrix={}, set=None, jobs=self.settings.jobs or 1)
        # Were each worker to choose its own profile, a latency would depend on who took the task.
        own = self.backends.simulator
        simulator = replace(own, profile=own.profile_for(device))
        if self.backends.measures(device):
            predictor = simulator if settings.profile else own
            yield Task(title, partial(_work, group, settings, predictor, contents), device)
            return
        settings = replace(settings, backend="sim")
        for start in range(0, len(group.cases), _SIMULATIONS_A_TASK):
            part = replace(group, cases=group.cases[start : start + _SIMULATIONS_A_TASK])
            yield Task(title, partial(_work, part, settings, simulator, contents), None)


def _work(
    group: Group, settings: Settings, simulator: Simulator, contents: Mapping[str, str]
) -> list[Finished]:
    """Runs on a worker."""
    backends = Backends(settings.backend, simulator, settings.xrt)
    executor = Executor(settings, backends)
    try:
        for name, content in code_contents(group.cases, executor.toolchains).items():
            if content != contents.get(name):
                raise UnavailableError(f"{name} differs from the client's: install the same")
        executor.require(group.cases)
        device = group.cases[0].keys["device"]
        if backends.needs_npu and (present := backends.default_device()) != device:
            raise UnavailableError(f"it is tagged {device}, but its NPU is an {present}")
        return [_for_the_client(each) for each in executor.run([group], lambda activity: None)]
    except UnavailableError as error:
        raise UnavailableError(f"the worker on {platform.node()}: {error}") from None


def _for_the_client(finished: Finished) -> Finished:
    """No row or evidence needs the programs between the passes, which are large."""
    if not isinstance(built := finished.build, Built):
        return finished
    return replace(finished, build=replace(built, artifact=replace(built.artifact, stages=())))


class Cluster:
    """Its workers' NPUs, and tasks that outlive a lost worker.

    It connects when first asked, so that bad input is found first.
    """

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

    def run(self, tasks: Sequence[Task]) -> Generator[Answer, None, None]:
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

    def _fetch(self, future: Any, task: Task) -> Answer:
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


def _call(task: Task) -> Answer:
    return task.work()
