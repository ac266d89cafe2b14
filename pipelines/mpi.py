"""Work shared among the ranks of an MPI job or, without one, among this machine's cores.

MPI is started only under a launcher (``mpirun``, ``srun``), so a serial run never needs mpi4py.
Every rank then runs one thread, and an exception that nothing catches ends the whole job.
"""

from __future__ import annotations

import functools
import importlib
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from threadpoolctl import ThreadpoolController, threadpool_limits

from pipelines.runtime.errors import PipelineError, import_extra

if TYPE_CHECKING:
    import numpy as np  # every command imports this module, even for its help

Item = TypeVar("Item")
Value = TypeVar("Value")
Batched = Callable[["np.ndarray"], "np.ndarray"]

POLL_S = 0.002

_worker = threading.local()  # has `busy` while this thread works for `spread`


def communicator() -> Any:
    """Return the communicator of the ranks that run this code together, or None if it runs alone.

    A function given to `spread` runs alone, whatever the size of the job.
    """
    return None if in_worker() else _world()


def in_worker() -> bool:
    """Return whether the caller runs inside a function given to `spread`."""
    return hasattr(_worker, "busy")


def size() -> int:
    """Return the number of ranks that run this code together."""
    world = communicator()
    return world.size if world else 1


def is_root() -> bool:
    """Return whether this is the rank that prints and writes."""
    world = communicator()
    return not world or world.rank == 0


def broadcast(value: Value) -> Value:
    """Return the root's `value` on every rank."""
    world = communicator()
    return world.bcast(value) if world else value


def on_root(action: Callable[[], Value]) -> Value:
    """Do `action` on the root rank alone, and give every rank its value or its error."""
    world = communicator()
    if world is None:
        return action()
    return _unpack(*world.bcast(_attempt(lambda _: alone(action), None) if world.rank == 0 else None))


def alone(work: Callable[[], Value]) -> Value:
    """Return ``work()``, which runs as if this rank were the whole job."""
    return work() if in_worker() else _call_alone(lambda _: work(), None)


def spread(
    function: Callable[[Item], Value], items: Iterable[Item], *, brief: bool = False
) -> Iterator[tuple[Item, Value]]:
    """Yield ``(item, function(item))`` on the root, in the order in which the calls end.

    Whichever rank or process is free takes the next item, with one thread. Under MPI every rank
    must iterate, each with its own `function`; only the root's `items` count, and the other ranks
    yield nothing. Items and results are pickled. The function may be a closure: without MPI, fresh
    processes get a copy of it.
    The first exception of a call is raised on every rank. `brief` says that the work would be done
    before new processes have started, so that only MPI ranks share it.
    """
    world = communicator()
    if in_worker() or (brief and world is None):
        return ((item, function(item)) for item in items)
    if world is None:
        return over_cores(functools.partial(_call_alone, function), list(items))
    return _deal(world, function, list(items)) if world.rank == 0 else _take(world, function)


def lead(work: Callable[[Batched], Value], function: Batched) -> Value:
    """Return ``work(function)`` on every rank. The root runs it, and all ranks share each batch.

    `function` maps an array of rows to one value a row. An exception in `work` is raised everywhere.
    """
    import numpy as np

    world = communicator()
    if world is None:
        return work(function)

    def share(part: np.ndarray) -> list[tuple[Any, Exception | None]]:
        return world.gather(_attempt(function, part) if len(part) else (np.empty(0), None))

    def shared(rows: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [_unpack(*part) for part in share(world.scatter(np.array_split(rows, world.size)))]
        )

    if world.rank == 0:
        return _unpack(*world.scatter([_attempt(work, shared)] * world.size))
    while isinstance(message := world.scatter(None), np.ndarray):
        share(message)
    return _unpack(*message)


def abort(error: BaseException) -> NoReturn:
    """Print `error` and end the whole job, from a place where the other ranks cannot be told."""
    known = isinstance(error, ValueError | KeyboardInterrupt)
    print(
        f"error: {str(error) or 'interrupted'}" if known else "".join(traceback.format_exception(error)),
        file=sys.stderr,
        flush=True,
    )
    _world().Abort(1)
    raise error


def library() -> Any:
    """Return `mpi4py.MPI`, which starts MPI, or None if it is not installed or finds no MPI library."""
    try:
        return importlib.import_module("mpi4py.MPI")
    except RuntimeError:
        # Other packages try it too, and are prepared for an ImportError only.
        sys.modules["mpi4py"] = None  # type: ignore[assignment]
    except ImportError:
        pass
    return None


def launched_tasks() -> int:
    """Return the number of tasks that a launcher has started to run this program together.

    A shell from ``srun -n 4 --pty`` has Slurm's count of tasks too, though what is typed in it runs alone.

    Raises
    ------
    PipelineError
        In all but the first of several Slurm tasks that have no means to find each other.
    """
    env = os.environ
    if "OMPI_COMM_WORLD_SIZE" in env:
        return int(env["OMPI_COMM_WORLD_SIZE"])
    tasks = int(env.get("PMI_SIZE") or env.get("SLURM_STEP_NUM_TASKS") or 1)
    own_task = env.get("SLURM_TASK_PID") == str(os.getpid()) or "MPI_LOCALNRANKS" in env  # srun; MPICH
    wired = "SLURM_PTY_PORT" not in env and ("PMI_SIZE" in env or "PMIX_RANK" in env)
    if own_task or wired:
        return tasks
    if tasks > 1 and int(env.get("SLURM_PROCID") or 0) > 0:
        raise _unconnected(tasks)
    return 1


def _unconnected(tasks: int) -> PipelineError:
    return PipelineError(
        f"{tasks} tasks were launched but MPI does not connect them; use the mpirun of the library "
        "that mpi4py was built with, or srun --mpi=pmix"
    )


@functools.cache
def _world() -> Any:
    if (tasks := launched_tasks()) == 1:
        return None
    world = import_extra("mpi4py.MPI", "mpi").COMM_WORLD
    if world.size == 1:
        raise _unconnected(tasks)
    os.environ.update(ONE_THREAD)  # for the libraries that are not loaded yet
    threadpool_limits(1)
    report = sys.excepthook

    def report_and_abort(*error: Any) -> None:
        report(*error)
        sys.stderr.flush()
        world.Abort(1)

    sys.excepthook = report_and_abort
    return world


def _attempt(function: Callable[[Any], Any], item: Any) -> tuple[Any, Exception | None]:
    try:
        return function(item), None
    except Exception as error:
        error.add_note(traceback.format_exc())  # a traceback does not survive the trip to another rank
        return None, error


def _unpack(value: Any, error: Exception | None) -> Any:
    if error:
        raise error
    return value


def _call_alone(function: Callable[[Any], Any], item: Any) -> Any:
    _worker.busy = True
    try:
        return function(item)
    finally:
        del _worker.busy


def _work_alone(function: Callable[[Any], Any], item: Any) -> tuple[Any, Exception | None]:
    return _attempt(functools.partial(_call_alone, function), item)


def _start_thread(function: Callable[[Any], Any], item: Any) -> Future:
    outcome: Future = Future()

    def work() -> None:
        try:
            threadpool_limits(1)  # OpenMP keeps its count per thread
            outcome.set_result(_work_alone(function, item))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome


def _deal(world: Any, function: Callable[[Any], Any], items: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Hand out the items from the root, which does its own share in a second thread."""
    waiting = deque(items)
    busy: dict[int, Any] = {}
    own: Future = Future()
    failure = None

    def assign(rank: int) -> None:
        nonlocal own
        if waiting:
            busy[rank] = waiting.popleft()
            if rank == 0:
                own = _start_thread(function, busy[rank])
            else:
                world.send([busy[rank]], rank)

    def collect() -> tuple[int, tuple[Any, Exception | None]]:
        while True:
            for rank in busy:
                if own.done() if rank == 0 else world.iprobe(rank):
                    return rank, own.result() if rank == 0 else world.recv(source=rank)
            time.sleep(POLL_S)

    try:
        for rank in range(world.size):
            assign(rank)
        while busy:
            rank, (value, failure) = collect()
            item = busy.pop(rank)
            if failure:
                raise failure
            assign(rank)
            yield item, value
    finally:
        busy.pop(0, None)
        while busy:  # a rank hears that the work is over only once its last result has been taken
            del busy[collect()[0]]
        for rank in range(1, world.size):
            world.send(failure, rank)


def _take(world: Any, function: Callable[[Any], Any]) -> Iterator[tuple[Any, Any]]:
    while True:
        while not world.iprobe(0):  # a blocking receive would spin on a core
            time.sleep(POLL_S)
        message = world.recv(source=0)
        if not isinstance(message, list):
            break
        world.send(_work_alone(function, message[0]), 0)
    _unpack(None, message)
    yield from ()


# Without MPI, each worker is a fresh interpreter. A fork would be quicker to start, but it copies the
# threads' locks of BLAS and OpenMP without the threads, and Apple's Accelerate crashes in it.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
PARENT_POLL_S = 0.2

_function: Callable[[Any], Any]  # in a worker, what it was started for


def one_blas_thread() -> AbstractContextManager:
    """Return a context in which NumPy's linear algebra uses one thread."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # looks through every loaded library, which takes milliseconds


def over_cores(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield ``(item, function(item))`` in the order in which the calls end.

    The function travels by cloudpickle, so it may be a closure. If it holds something that cannot
    travel, such as an open file, the calls are made here, one after another.
    """
    import cloudpickle
    import loky

    workers = min(loky.cpu_count(), len(items))
    try:
        packed = cloudpickle.dumps(function) if workers > 1 else None
    except (pickle.PicklingError, TypeError):
        packed = None
    if packed is None:
        yield from ((item, function(item)) for item in items)
        return
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_become_worker, initargs=(packed, os.getpid()), env=ONE_THREAD
    )
    pending = {}
    try:
        pending = {pool.submit(_call, item): item for item in items}
        for call in as_completed(pending):
            yield pending.pop(call), call.result()
    except BrokenExecutor as error:
        raise PipelineError(
            "a worker process was killed, most often for lack of memory; run the same command again"
        ) from error
    finally:
        pool.shutdown(kill_workers=bool(pending))


def one_worker() -> Any:
    """Return a loky executor of one process, whose work ``shutdown(kill_workers=True)`` can cut short."""
    import loky

    return loky.ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),))


def _become_worker(packed: bytes, parent: int) -> None:
    global _function
    _follow(parent)
    _function = pickle.loads(packed)


def _follow(parent: int) -> None:
    """Make this process end soon after its parent does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_POLL_S)
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()


def _call(item: Any) -> Any:
    return _function(item)
