"""Shards on the workers of a Dask cluster.

Each worker holds a `Local` share, and each method of `Partitioned` becomes one task per share.
Tasks are pure and name their inputs, so when a worker dies Dask replays them from the file.
"""

import logging
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from itertools import pairwise
from operator import call, itemgetter
from pkgutil import resolve_name
from typing import Any, NamedTuple

import dask.config
import distributed
import numpy as np
from distributed.comm.addressing import get_address_host

from pylinear import __version__, memory, parallel
from pylinear.backends.base import OneEach, Partitioned, add
from pylinear.backends.local import Local
from pylinear.errors import BareError, PylinearError

CONNECT_SECONDS = 8
STALLED_SECONDS = 30  # for which a job waits on a cluster where no worker is at work
SIGNATURE_BYTES = 1 << 12
LOCAL_CONFIGURATION = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
    # Dask's default returns freed arrays to the system at once, only to fault them in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class Worker(NamedTuple):
    address: str
    n_threads: int


class _Slot(NamedTuple):
    """Stands in an argument list for the task's input of this number."""

    number: int


@contextmanager
def connect(address: str, n_threads: int | None) -> Iterator[Cluster]:
    """Use the scheduler at `address`, or start N workers on loopback for `local:N`."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="distributed")
        logging.disable(logging.CRITICAL)  # failures reach the user as one line, from here
        stack.callback(logging.disable, logging.NOTSET)
        target: Any = address
        if address.startswith("local:"):
            target = stack.enter_context(_local_cluster(address))
            n_threads = n_threads or max(parallel.usable_cores() // len(target.workers), 1)
        try:
            client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise BareError(f"can't reach a Dask scheduler at {address}: {error}") from None
        stack.callback(client.close, timeout=2)
        yield Cluster(client, n_threads)


@contextmanager
def _local_cluster(address: str) -> Iterator[Any]:
    count = address.removeprefix("local:")
    if not count.isdecimal() or not 0 < int(count) <= 4 * max(parallel.usable_cores(), 4):
        raise PylinearError(f"--cluster {address}: N is the number of workers, about one per core")
    with (
        dask.config.set(LOCAL_CONFIGURATION),
        distributed.LocalCluster(
            n_workers=int(count),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL + 1,
        ) as cluster,
    ):
        yield cluster


class Cluster:
    def __init__(self, client: Any, n_threads: int | None) -> None:
        self.client = client
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise PylinearError("the Dask cluster has no workers; start some first") from None
        cores = sorted(client.nthreads().items())
        self.workers = [Worker(address, n_threads or count) for address, count in cores]
        self._check_versions()

    def free_memory(self) -> float:
        """What the poorest worker has, given its limit and the others on its machine."""
        details = self.client.scheduler_info(n_workers=-1)["workers"]
        hosts = [get_address_host(worker.address) for worker in self.workers]
        limits = [0.7 * w["memory_limit"] for w in details.values() if w["memory_limit"]]
        free = self.gather(self._on_each(memory.available))
        shares = [size / hosts.count(host) for size, host in zip(free, hosts, strict=True)]
        return float(min(limits + shares))

    def read(
        self, path: str, reader: Callable[..., Any], *arguments: Any
    ) -> tuple[Remote[Any], list[Any]]:
        """Keep the first result of `reader(path, span, *arguments)`, and return each second."""
        path = os.path.realpath(path)
        signature = _signature(path)
        if signature is None:
            raise BareError(f"can't open input file {path} by ranges: --cluster needs a plain file")
        copies = self.gather(self._on_each(_signature, path))
        for worker, copy in zip(self.workers, copies, strict=True):
            if copy != signature:
                raise PylinearError(
                    f"worker {worker.address} cannot see this {path}; "
                    "put the file at the same path on every machine"
                )
        count = len(self.workers)
        spans = list(pairwise(signature[0] * part // count for part in range(count + 1)))
        pairs = self.submit(reader, (path, OneEach(spans), *arguments))
        return Remote(self, self.pick(0, pairs)), self.gather(self.pick(1, pairs))

    def submit(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
        """One task per share. The call is pickled once, which also keeps Dask from searching it."""
        varying = [a for a in arguments if isinstance(a, Remote | OneEach)]
        slots = iter(range(len(varying)))
        fixed = [_Slot(next(slots)) if isinstance(a, Remote | OneEach) else a for a in arguments]
        pickled = pickle.dumps((function, fixed))
        return [
            self._near(worker, _run, pickled, worker.n_threads, *(a.values[i] for a in varying))
            for i, worker in enumerate(self.workers)
        ]

    def gather(self, futures: list[Any]) -> list[Any]:
        last_seen = time.monotonic()
        while True:
            try:
                for future in futures:
                    future.exception(timeout=1)
                return list(self.client.gather(futures))
            except TimeoutError:
                parallel.checkpoint()
                if any(self.client.processing().values()):
                    last_seen = time.monotonic()
                elif time.monotonic() > last_seen + STALLED_SECONDS:
                    raise PylinearError(
                        f"no worker of the Dask cluster has taken up the job for {STALLED_SECONDS}"
                        " s; they have left, or have paused for lack of memory"
                    ) from None
            except distributed.KilledWorker:
                raise PylinearError(
                    "workers keep dying on one shard; if they lack memory, lower --memory"
                ) from None
            except distributed.CancelledError, OSError:
                raise PylinearError("lost the connection to the Dask scheduler") from None

    def pick(self, item: int, pairs: list[Any]) -> list[Any]:
        shares = zip(self.workers, pairs, strict=True)
        return [self._near(worker, itemgetter(item), pair) for worker, pair in shares]

    def _near(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        """If the worker is gone, Dask runs the task wherever its inputs have been rebuilt."""
        if not any(isinstance(argument, distributed.Future) for argument in arguments):
            # A task that becomes ready while the cluster is empty waits for its own worker for
            # ever, despite allow_other_workers. An input that any worker may make keeps the task
            # from becoming ready until some worker is back.
            bound = self.client.submit(partial, function, *arguments, pure=False)
            function, arguments = call, (bound,)
        return self.client.submit(
            function, *arguments, workers=[worker.address], allow_other_workers=True, pure=False
        )

    def _on_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [self._near(worker, function, *arguments) for worker in self.workers]

    def _check_versions(self) -> None:
        for package in ("distributed", "pylinear"):
            # A function of the standard library runs even on a worker that lacks pylinear. It asks
            # the code itself, since an editable install's metadata keeps the version that it had.
            name = f"{package}:__version__"
            ours = __version__ if package == "pylinear" else resolve_name(name)
            for worker, future in zip(self.workers, self._on_each(resolve_name, name), strict=True):
                try:
                    (theirs,) = self.gather([future])
                except ModuleNotFoundError:
                    theirs = "no copy"
                if theirs != ours:
                    raise PylinearError(
                        f"version mismatch: worker {worker.address} has {theirs} of {package}, "
                        f"and this machine has {ours}; install the same everywhere"
                    )


class Remote[Piece](Partitioned[Piece]):
    def __init__(self, cluster: Cluster, shares: list[Any]) -> None:
        self.cluster, self.values = cluster, shares

    def sum[Total](self, function: Callable[..., Total], *arguments: Any) -> Total:
        total: Total = reduce(add, self.cluster.gather(self._call("sum", function, *arguments)))
        return total

    def keep[Kept, Total](
        self, function: Callable[..., tuple[Kept, Total]], *arguments: Any
    ) -> tuple[Remote[Kept], Total]:
        cluster, pairs = self.cluster, self._call("keep", function, *arguments)
        kept: Remote[Kept] = Remote(cluster, cluster.pick(0, pairs))
        return kept, reduce(add, cluster.gather(cluster.pick(1, pairs)))

    def derive[Kept](self, function: Callable[..., Kept], *arguments: Any) -> Remote[Kept]:
        return Remote(self.cluster, self._call("derive", function, *arguments))

    def cached(self) -> Remote[Piece]:
        return Remote(self.cluster, self._call("cached"))

    def regroup(self, function: Callable[..., Any], *arguments: Any) -> Remote[Any]:
        return Remote(self.cluster, self._call("regroup", function, *arguments))

    def each[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        count = len(self.cluster.workers)
        hands = OneEach([pickle.dumps(items[worker::count]) for worker in range(count)])
        dealt = self.cluster.gather(self.cluster.submit(_run_each, (function, hands)))
        return [dealt[number % count][number // count] for number in range(len(items))]

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        return self.cluster.submit(getattr(Local, method), (self, *arguments))


def _run(pickled: bytes, n_threads: int, *inputs: Any) -> Any:
    function, arguments = pickle.loads(pickled)
    with parallel.threads(n_threads), np.errstate(all="ignore"):
        return function(*(inputs[a.number] if isinstance(a, _Slot) else a for a in arguments))


def _run_each(function: Callable[[Any], Any], items: bytes) -> list[Any]:
    return parallel.each(function, pickle.loads(items))


def _signature(path: str) -> tuple[int, bytes] | None:
    """Enough of a regular file to tell it from a stale copy: its size, and its two ends."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with open(path, "rb") as file:
        size, head = os.path.getsize(path), file.read(SIGNATURE_BYTES)
        file.seek(max(size - SIGNATURE_BYTES, 0))
        return size, head + file.read()
