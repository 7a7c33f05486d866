"""Execution of jobs in loky processes or on a Dask cluster, with timeouts and crash isolation."""

import concurrent.futures
import contextlib
import math
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self, override

import loky
import psutil

from bee_gym.errors import import_extra
from bee_gym.options import make_integer_validator, raise_invalid_value

from .serialization import serialize_object

type ProgressCallback = Callable[[int], None]

_POLL_INTERVAL = 0.1
_EXIT_TIMEOUT = 2.0
_MAX_KILL_ROUNDS = 10  # A process may start another just before it is killed.
_MAX_CLUSTER_JOBS = 512
_DEFAULT_WORKER_ENV = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Otherwise each worker reserves 75% of a GPU.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # Otherwise importing PyTorch restarts a worker.
}

_parent_connection: Connection | None = None
"""In a worker process, the pipe for progress reports."""


def resolve_worker_count(jobs: object) -> int:
    """Return the number of processes for the option `jobs`, where -1 is one for each core."""
    worker_count = make_integer_validator(-1)("jobs", jobs)
    if worker_count == 0:
        raise_invalid_value("jobs", "1 or more, or -1 for every core", jobs)
    return int(loky.cpu_count() if worker_count == -1 else worker_count)


@dataclass(frozen=True)
class SerializedJob:
    """A pickled function of a progress callback, with the context that its imports need.

    Attributes:
        payload: The pickled function.
        isolated: Whether it needs a process that runs no other job.
        working_directory: The sender's working directory.
        import_path: The sender's `sys.path`.
    """

    payload: bytes
    isolated: bool
    working_directory: Path = field(default_factory=Path.cwd)
    import_path: list[str] = field(default_factory=lambda: list(sys.path))

    @classmethod
    def from_function(cls, function: Callable[[ProgressCallback], object], isolated: bool) -> Self:
        """Serialize `function` as a job that is `isolated` or not, or raise SerializationError."""
        return cls(serialize_object(function), isolated)


class LocalExecutor:
    """Runs jobs in worker processes, which start on demand and end with the `with` block.

    Args:
        worker_count: The maximum number of concurrent jobs.
        timeout: The seconds after which a job fails.
        is_cancelled: Polled while a job runs. If it returns True, the job is killed.
    """

    def __init__(
        self, worker_count: int, timeout: float = math.inf, is_cancelled: Callable[[], bool] = bool
    ) -> None:
        self._timeout, self._is_cancelled = timeout, is_cancelled
        self._threads = concurrent.futures.ThreadPoolExecutor(worker_count)
        # Last in, first out, so that a thread's next job finds its worker's compiled code.
        self._idle_workers: queue.LifoQueue[_Worker] = queue.LifoQueue()
        self._env = _DEFAULT_WORKER_ENV | ({"OMP_NUM_THREADS": "1"} if worker_count > 1 else {})
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._is_closed = True
        self._threads.shutdown(cancel_futures=True)
        while not self._idle_workers.empty():
            self._idle_workers.get().terminate(timeout=0)

    def map_unordered[T](self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Run `calls`, which block in `run_job`, in threads. Yield (index, result) as each ends."""
        indices = {self._threads.submit(call): index for index, call in enumerate(calls)}
        for future in concurrent.futures.as_completed(indices):
            yield indices.pop(future), future.result()

    def run_job(self, job: SerializedJob, on_progress: ProgressCallback | None = None) -> Any:
        """Run a job, and return or raise what its function does.

        Args:
            job: The job.
            on_progress: Receives each number that the function reports.

        Raises:
            ChildProcessError: If the worker process ended, or the job was cancelled.
            TimeoutError: If the job exceeded the timeout.
        """
        worker = None
        with contextlib.suppress(queue.Empty):
            worker = None if job.isolated else self._idle_workers.get_nowait()
        worker = worker or _Worker(self._env)
        try:
            result = worker.run_job(
                job, self._timeout, on_progress, lambda: self._is_closed or self._is_cancelled()
            )
        except BaseException:
            worker.terminate(timeout=0)
            raise
        if job.isolated:
            worker.terminate(_EXIT_TIMEOUT)
        else:
            self._idle_workers.put(worker)
        return result


class DaskExecutor(LocalExecutor):
    """Runs jobs on a Dask cluster, where they wait until it has workers.

    Args:
        address: The scheduler's address.
        timeout: The seconds after which a job fails.
        log: Receives a message if the cluster has no workers yet.
    """

    def __init__(self, address: str, timeout: float, log: Callable[[str], None]) -> None:
        super().__init__(_MAX_CLUSTER_JOBS, timeout)
        distributed = import_extra("distributed", "dask")
        distributed.comm.get_address_host_port(address)  # A client takes a minute to reject it.
        self._client = distributed.Client(address, set_as_default=False)
        if not self._client.nthreads():
            log(f"waiting for the first worker to join the cluster at {address}")

    @override
    def __exit__(self, *exc_info: object) -> None:
        self._client.close()  # The scheduler cancels the tasks of a client that disconnects.
        super().__exit__(*exc_info)

    @override
    def run_job(self, job: SerializedJob, on_progress: ProgressCallback | None = None) -> Any:
        return self._client.submit(_run_dask_task, job, self._timeout, pure=False).result()


def _run_dask_task(job: SerializedJob, timeout: float) -> Any:
    """Run `job` in a new process, since Dask's threads draw from the generators that it seeds."""
    # Dask's workers are daemonic, which forbids children that could be orphaned; these cannot.
    multiprocessing.current_process().daemon = False
    dask_worker = import_extra("distributed", "dask").get_worker()
    task = dask_worker.state.tasks[dask_worker.get_current_task()]
    with LocalExecutor(1, timeout, lambda: task.state == "cancelled") as executor:
        return executor.run_job(job)


class _Worker:
    """One loky process. It and its descendants carry a marker in their environment variables."""

    def __init__(self, default_env: dict[str, str]) -> None:
        self._marker = f"BEE_GYM_WORKER_{uuid.uuid4().hex.upper()}"
        # A file such as random.py in the working directory must not shadow the standard library.
        env = default_env | dict(os.environ) | {self._marker: "1", "PYTHONSAFEPATH": "1"}
        self._connection, child_connection = multiprocessing.Pipe()
        initargs = child_connection, self._marker
        self._pool = loky.ProcessPoolExecutor(
            1, initializer=_initialize_worker, initargs=initargs, env=env
        )
        with child_connection:
            pid = self._pool.submit(os.getpid).result()
        (self._process,) = (
            child for child in multiprocessing.active_children() if child.pid == pid
        )
        self._handle = psutil.Process(pid)

    def run_job(
        self,
        job: SerializedJob,
        timeout: float,
        on_progress: ProgressCallback | None,
        is_cancelled: Callable[[], bool],
    ) -> Any:
        future = self._pool.submit(_call_job, job)
        deadline = time.monotonic() + timeout
        # loky does not notice a crash while the worker's children keep its pipes open.
        while not future.done() and self._process.is_alive():
            if is_cancelled():
                raise ChildProcessError("the job was cancelled")
            if time.monotonic() > deadline:
                raise TimeoutError(f"the job exceeded timeout={timeout:g} seconds")
            concurrent.futures.wait([future], _POLL_INTERVAL)
            with contextlib.suppress(EOFError, OSError):
                while self._connection.poll():
                    amount = self._connection.recv()
                    if on_progress:
                        on_progress(amount)
        if future.done() and not isinstance(future.exception(), loky.BrokenProcessPool):
            return future.result()
        self._process.join(_EXIT_TIMEOUT)
        status = self._process.exitcode or 0
        cause = (
            f"on a signal ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
        )
        raise ChildProcessError(f"the worker process exited {cause}")

    def terminate(self, timeout: float) -> None:
        """Allow `timeout` seconds to flush files and exit, then kill the worker's process tree."""
        descendants = list_descendants(self._handle)
        if timeout:
            self._pool.shutdown(wait=False)
            self._process.join(timeout)
        kill_processes([self._handle])
        _kill_marked_processes(self._marker, self._handle, descendants)
        self._process.join()
        self._pool.shutdown(kill_workers=True)
        self._connection.close()


def _initialize_worker(connection: Connection, marker: str) -> None:
    global _parent_connection
    _parent_connection = connection
    os.environ.pop("PYTHONSAFEPATH")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    multiprocessing.set_start_method(None, force=True)  # A job may choose its own.
    sys.dont_write_bytecode = True  # Its one-second timestamps would hide a quick edit.
    os.dup2(2, 1)  # Standard output is reserved for the parent's results.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    threading.Thread(target=_exit_with_parent, args=(connection, marker), daemon=True).start()


def _exit_with_parent(connection: Connection, marker: str) -> None:
    """Kill this worker and its descendants when the parent's end of `connection` closes."""
    with contextlib.suppress(EOFError, OSError):
        connection.recv()
    worker = psutil.Process()
    _kill_marked_processes(marker, worker, list_descendants(worker))
    os._exit(1)


def _call_job(job: SerializedJob) -> object:
    assert _parent_connection is not None
    with contextlib.suppress(OSError):  # A cluster's machine may lack the directory.
        os.chdir(job.working_directory)
    sys.path += [entry for entry in job.import_path if entry not in sys.path]
    return pickle.loads(job.payload)(_parent_connection.send)


def list_descendants(process: psutil.Process) -> list[psutil.Process]:
    """Return the children of `process`, recursively, or an empty list if it has exited."""
    with contextlib.suppress(psutil.Error):
        return list(process.children(recursive=True))
    return []


def kill_processes(processes: Sequence[psutil.Process]) -> None:
    """Kill those of `processes` that are still running."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _kill_marked_processes(
    marker: str, worker: psutil.Process, descendants: list[psutil.Process]
) -> None:
    """Kill `descendants`, and the orphans of `worker`, which only `marker` identifies."""
    kill_processes(descendants)
    for _ in range(_MAX_KILL_ROUNDS):
        orphans = []
        for pid in set(psutil.pids()) - {worker.pid}:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.create_time() >= worker.create_time() and marker in process.environ():
                    orphans.append(process)
        if not orphans:
            return
        kill_processes(orphans)
        time.sleep(_POLL_INTERVAL)
