"""Calls the Fortran library on arrays that broadcast, without expanding them."""

import math
import os
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .graph import Node, evaluate, ordered
from .program import OPERATIONS, ROLES, SECTIONS, Program

Array = NDArray[np.float64]

#: The tasks of aspic_src/aspic_tasks.f90, which lists their inputs and outputs.
Task = IntEnum(
    "Task",
    "RHO_FRACTION RHO_W RHO_W_UNCHECKED R_RAD R_REH N_STAR HIGHEST FLOW_AT EFOLDS_BETWEEN EFOLDS_BEYOND "
    "TRAJECTORY ENDING_BRANCH ANY_BRANCH LIST_ENDING LIST_ANY",
)
#: Points per call. It bounds the copy of the inputs, and the wait for Ctrl-C.
_CHUNK = 1 << 16
_LANES = 32  # as in aspic_src/aspic_kinds.f90


def _default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_threads = _default_threads()
_forked = False


def set_threads(count: int) -> int:
    """Use `count` threads on batches above 4,096 points, and return the number that was in use.

    The default is ``OMP_NUM_THREADS``, or else every core that the process may run on. A forked child
    always uses one, because OpenMP hangs there if its parent has used it.
    """
    global _threads
    if not isinstance(count, int | np.integer) or not 1 <= count <= 4096:
        raise InputError(f"The number of threads must be a whole number from 1 to 4096, not {count!r}.")
    previous, _threads = _threads, 1 if _forked else int(count)
    return previous


def _after_fork() -> None:
    global _threads, _forked
    _threads, _forked = 1, True


os.register_at_fork(after_in_child=_after_fork)


def vector_width() -> int:
    """The width in bits of the vectors that the solver uses on this processor."""
    return int(import_module("_pyaspic_128").vector_width())


@cache
def _library() -> ModuleType:
    extension = import_module(f"_pyaspic_{vector_width()}")
    # In a checkout, this package may be newer than the extension that was installed from it.
    if list(extension.layout()) != [len(OPERATIONS), len(SECTIONS), len(ROLES), len(Task)]:
        raise ImportError(
            f"{extension.__file__} is from another version of pyaspic; run 'pip install .' again."
        )
    return extension


def run(
    program: Program,
    task: int,
    names: Sequence[str],
    inputs: Sequence[Any],
    outputs: int,
    exact: Array | None = None,
    cost: Node | None = None,
) -> tuple[Array, NDArray[np.int32]]:
    """The results, of shape (outputs, *shape), and the statuses, of the shape to which `inputs` broadcast.

    With `exact`, the settings of ``solve`` in aspic_src/binding/binding.f90, slow roll is not assumed.
    `cost` is an expression in the inputs. Points are solved in its order, as a block waits for its slowest.
    """
    arrays: list[Any] = [
        value if type(value) is float else numbers(name, value)
        for name, value in zip(names, inputs, strict=True)
    ]
    shapes = {array.shape for array in arrays if type(array) is not float} - {()}
    try:
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop() if shapes else ()
    except ValueError:
        sizes = ", ".join(f"{name} {np.shape(array)}" for name, array in zip(names, arrays, strict=True))
        raise InputError(f"The inputs do not broadcast to one shape: {sizes}.") from None
    count = math.prod(shape)
    if cost is not None and cost.free and count > _LANES:
        flat = [np.broadcast_to(array, shape).ravel() for array in arrays]
        order = np.argsort(-evaluate(ordered([cost]), dict(zip(names, flat, strict=True))), kind="stable")
        results, status = run(program, task, names, [array[order] for array in flat], outputs, exact)
        back = np.argsort(order).reshape(shape)
        return results[:, back], status[back]
    results, status = np.empty((outputs, count)), np.empty(count, dtype=np.int32)
    solve, more = (_library().run, ()) if exact is None else (_library().solve, (exact,))
    size = _CHUNK if exact is None else max(_CHUNK // (len(exact) * 2), _LANES * _threads)
    if 0 < count <= size:
        packed = np.empty((len(arrays), *shape))
        for row, array in enumerate(arrays):
            packed[row] = array
        solve(
            program.words,
            program.constants,
            task,
            packed.reshape(-1, count).T,
            results.T,
            status,
            0,
            _threads,
            *more,
        )
    elif count:
        done = 0
        chunks = np.nditer(arrays, ("external_loop", "buffered"), buffersize=size, order="C")
        for chunk in chunks:
            packed = np.array(chunk, dtype=float, ndmin=2)
            solve(program.words, program.constants, task, packed.T, results.T, status, done, _threads, *more)
            done += packed.shape[1]
    return results.reshape(outputs, *shape), status.reshape(shape)


def numbers(name: str, value: Any) -> Any:
    """`value` as an array, or an `InputError` that calls it `name`."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must be a real number or an array of them, not {value!r:.60}.")
    return array
