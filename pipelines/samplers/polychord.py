"""A nested run by PolyChord.

PolyChord calls the likelihood one point at a time, so the run is kept small: it has to find the
posterior and check the importance stage, which supplies the precision.
"""

import atexit
import contextlib
import ctypes
import functools
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import _pypolychord
import fortranformat  # noqa: F401 (pypolychord needs it, but would only say so in mid-run)
import numpy as np
from pypolychord import PolyChordSettings, run_polychord

from pipelines import mpi
from pipelines.runtime.errors import PipelineError
from pipelines.samplers.nested import REMAINDER, tilted
from pipelines.samplers.problem import EDGE, Points, Target, to_cube

LOG_ZERO = -1e30
LONGEST_FOLDER = 200  # bytes; a longer path overflows PolyChord's strings and kills the process


def live_points(dimension: int) -> int:
    """Return the number of live points at the least effort."""
    return max(40, 2 * dimension + 10)


class _Callback:
    """The likelihood as PolyChord calls it, which never raises.

    An exception that passes through pypolychord frees objects that are still in use, and the
    interpreter crashes later. So an error is kept, and the run is shown a high, flat likelihood on
    which it soon ends by itself. Other ranks could not follow that, so an MPI job is aborted.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.error: BaseException | None = None

    def __call__(self, point: np.ndarray) -> float:
        cube = np.clip(point, EDGE, 1 - EDGE)[None]
        if self.error is None:
            try:
                return max(float(tilted(self.target.log_l(cube), cube)[0]), LOG_ZERO)
            except BaseException as error:
                self.error = error
        if mpi.size() > 1:
            mpi.abort(self.error)
        return float(tilted(np.array([1e6]), cube)[0])

    @contextlib.contextmanager
    def taking_interrupts(self) -> Iterator[None]:
        """Keep Ctrl-C as an error too, as it could otherwise be raised in pypolychord's own wrappers."""
        if threading.current_thread() is not threading.main_thread():
            yield  # signals reach only the main thread
            return
        usual = signal.signal(signal.SIGINT, lambda *_: setattr(self, "error", KeyboardInterrupt()))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)


def _library() -> ctypes.CDLL:
    return ctypes.CDLL(_pypolychord.__file__, ctypes.RTLD_GLOBAL)


def has_mpi() -> bool:
    """Return whether this PolyChord was built with MPI."""
    return hasattr(_library(), "MPI_Init")


@functools.cache
def _start_mpi() -> None:
    """Start MPI for an MPI build. Left to do so itself, PolyChord also ends it, and aborts a second run."""
    if has_mpi() and not mpi.library():
        _library().MPI_Init(None, None)
        atexit.register(_library().MPI_Finalize)


def sample(target: Target, live: Points, effort: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cube, ln L and birth contour of the dead points of a run that starts from `live`."""
    _start_mpi()
    loglike = _Callback(target)
    dead = np.empty((0, target.dimension + 2))

    def keep(_live: np.ndarray, so_far: np.ndarray, *_: object) -> None:
        nonlocal dead
        dead = so_far.copy()

    # A new folder for every run: PolyChord would resume from any file that it found in an old one.
    with tempfile.TemporaryDirectory(prefix="polychord-") as folder:
        if len(folder.encode()) > LONGEST_FOLDER:
            raise PipelineError(
                f"PolyChord cannot use a path as long as {folder}; set TMPDIR to a shorter one"
            )
        settings = PolyChordSettings(
            target.dimension,
            0,
            nlive=len(live),
            num_repeats=max(target.dimension, 5) * effort,
            cube_samples=to_cube(live.z),
            precision_criterion=REMAINDER,
            logzero=LOG_ZERO,
            do_clustering=False,
            seed=seed,
            base_dir=folder,
            file_root="run",
            feedback=-1,
            **dict.fromkeys(("posteriors", "equals", "cluster_posteriors"), False),
            **{f"write_{kind}": False for kind in ("resume", "live", "dead", "prior", "paramnames")},
        )
        # The first live points reach the root as a resume file. The other ranks, which may be on
        # other machines, only check that one exists, and at the end miss the root's statistics file.
        Path(folder, "run.resume").touch()
        with (
            contextlib.suppress(*([] if mpi.is_root() else [FileNotFoundError])),
            loglike.taking_interrupts(),
        ):
            run_polychord(loglike, target.dimension, 0, settings, dumper=keep)
    if loglike.error:
        raise loglike.error

    dead = mpi.broadcast(dead)
    cube, birth, log_l = dead[:, :-2], dead[:, -2], dead[:, -1]
    lived = log_l > birth  # under MPI, a point can be overtaken by the contour before it arrives
    return cube[lived], log_l[lived], np.where(birth > LOG_ZERO / 2, birth, -np.inf)[lived]
