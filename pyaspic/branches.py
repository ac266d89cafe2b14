"""A typed potential with several inflating branches, of which the user has chosen one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .declaration import Declaration
from .engine import Array, Task
from .errors import InputError
from .formula import Formula
from .graph import evaluate, ordered
from .models import Model
from .status import Status

MAX_BRANCH = 16
_MOST_STRETCHES = 64  # that a scan lists
_MOST_WINDOWS = 48
# The solver takes finite inputs alone, so a limit travels as its asinh, from which infinity comes back.
_LOW, _HIGH = "asinh_of_lower_limit", "asinh_of_upper_limit"


class OneBranch(Model):
    """Finds the chosen branch at each point, and solves the model with the field confined to it.

    `choice` is the branch's number, counted from 1 towards larger phi, or a value of phi on its slope.
    """

    def __init__(
        self, name: str, declaration: Declaration, definition: Mapping[str, Any], choice: int | Formula
    ) -> None:
        super().__init__(name, declaration, definition)
        self._choice = choice
        self._whole = Model(name, declaration, {})
        confined = replace(
            declaration,
            parameters=(*self.parameters, _LOW, _HIGH),
            branch=(f"sinh({_LOW})", f"sinh({_HIGH})"),
        )
        self._confined = Model(name, confined, {})

    def count_branches(self, parameters: Mapping[str, Any]) -> NDArray[np.int_]:
        """How many branches that end inflation the field's whole interval holds, up to `MAX_BRANCH`."""
        return np.isfinite(self._whole.run(Task.LIST_ENDING, parameters, {}, MAX_BRANCH)[0]).sum(axis=0)

    def _run(
        self,
        task: Task,
        parameters: Mapping[str, Any],
        given: Mapping[str, Any],
        outputs: int,
        exact: Array | None,
    ) -> tuple[Array, NDArray[np.int32]]:
        if task == Task.FLOW_AT or parameters.keys() != set(self.parameters):
            return self._whole._run(task, parameters, given, outputs, exact)
        (first, beyond), found = self._limits(parameters, given.get("x_end"))
        limits = np.fmin(first, beyond), np.maximum(first, beyond)
        results, status = self._confined._execute(task, _within(parameters, *limits), given, outputs, exact)
        # The scan has found one branch between those limits, so any other is a fault of its grid.
        status = np.where(status == Status.SEVERAL_BRANCHES, np.int32(Status.UNRESOLVED), status)
        if task <= Task.N_STAR:
            # Beyond a branch that does not end there may be one that does, from the other side.
            x_end, x_star = results[:2]
            is_other = np.sign(x_end - x_star) * np.sign(beyond - first) < 0
            results, status = (
                np.where(is_other, np.nan, results),
                np.where(is_other, np.int32(Status.NO_END), status),
            )
        return results, np.where(found == Status.OK, status, found)

    def _limits(self, parameters: Mapping[str, Any], x_end: Any) -> tuple[Array, NDArray[np.int32]]:
        """The limits of the field in time order: the top of the branch, and a point past its end."""
        low, high = (Formula(limit).evaluate(parameters) for limit in self.declaration.branch)
        if isinstance(self._choice, Formula):
            (first, last), status = self._from_start(parameters, self._choice.evaluate(parameters), low, high)
        else:
            inside = self._whole.run(Task.LIST_ENDING, parameters, {}, self._choice)[0][-1]
            (first, last), status = self._whole.run(Task.ANY_BRANCH, parameters, {"x": inside}, 2)
        flow = self._whole.flow(last, **parameters)
        with np.errstate(all="ignore"):
            # The scan must see eps1 pass 1. A stretch that stops for another reason is left open: the
            # field may coast on.
            ends = np.abs(flow.eps1 - 1) < 1e-3
            step = 0.02 * np.fmin(np.abs(flow.V / flow.dV), np.abs(flow.dV / flow.d2V))
            beyond = last + np.copysign(np.where(ends, step, np.inf), last - first)
            if self.declaration.fixed_end:
                x_end = Formula(self.declaration.fixed_end).evaluate(parameters)
            if x_end is not None:
                # Exact inflation outlasts eps1 = 1, so a stated end may lie further down the same slope.
                there = self._whole.flow(x_end, **parameters)
                is_downhill = ~(there.V > 0) | (there.dV * flow.dV > 0) & (there.V < flow.V)
                is_further = is_downhill & ((x_end - beyond) * flow.dV < 0)
                beyond = np.where(is_further, x_end - step * np.sign(flow.dV), beyond)
        return np.array(np.broadcast_arrays(first, beyond.clip(low, high))), status

    def _from_start(
        self, parameters: Mapping[str, Any], start: Any, low: Any, high: Any
    ) -> tuple[Array, NDArray[np.int32]]:
        """The edges in time order of the branch that `start` names.

        If the whole interval has too many turns to scan, as for a periodic potential, a window around
        `start` is widened or narrowed until one holds that branch whole.
        """
        arrays = np.broadcast_arrays(start, low, high, *parameters.values())
        shape, (start, low, high, *values) = arrays[0].shape, map(np.ravel, arrays)
        points = dict(zip(parameters, values, strict=True))
        edges, status = self._named(_within(points, low, high), start)
        with np.errstate(all="ignore"):
            planck_mass = 1 / evaluate(ordered([self._stretch]), points | {"phi": start})
        reach = np.abs(start) + np.where(np.isfinite(planck_mass), planck_mass, 1)
        for _ in range(_MOST_WINDOWS):
            if not len(rows := np.flatnonzero(status == Status.SEVERAL_BRANCHES)):
                break
            window = start[rows] + np.outer([-1, 1], reach[rows])
            found, outcome = self._named(
                _within(_rows(points, rows), *window.clip(low[rows], high[rows])), start[rows]
            )
            is_whole = (outcome == Status.OK) & (np.abs(found - start[rows]) < 0.998 * reach[rows]).all(0)
            edges[:, rows[is_whole]], status[rows[is_whole]] = found[:, is_whole], Status.OK
            reach[rows] *= np.where(outcome == Status.SEVERAL_BRANCHES, 1 / 7, 4)
        if (status == Status.SEVERAL_BRANCHES).any():
            raise InputError(
                f"The potential turns too often to find the branch at phi = {self.definition['start']}; "
                "narrow the field interval."
            )
        return edges.reshape(2, *shape), status.reshape(shape)

    def _named(self, points: Mapping[str, Array], start: Array) -> tuple[Array, NDArray[np.int32]]:
        """The branch that holds `start` or, where that is too steep, the next down or else up its slope."""
        scan = self._confined._execute
        edges, status = scan(Task.ANY_BRANCH, points, {"x": start}, 2)
        if not len(rows := np.flatnonzero(np.isin(status, (Status.OFF_BRANCH, Status.UNRESOLVED)))):
            return edges, status
        points, start = _rows(points, rows), start[rows]
        inside = scan(Task.LIST_ANY, points, {"x": start}, _MOST_STRETCHES)[0]
        here = self._confined.flow(start, **points)
        # Where the potential is not defined, `start` says nothing of which branch is meant.
        status[rows[np.isnan(here.V) & ~np.isnan(inside[0])]] = Status.UNRESOLVED
        downhill = -np.sign(here.dV)
        for side in (-1, 1):
            with np.errstate(invalid="ignore"):
                ahead = (inside - start) * side * downhill
            nearest = inside[np.where(ahead > 0, ahead, np.inf).argmin(axis=0), np.arange(len(rows))]
            (first, last), outcome = scan(Task.ANY_BRANCH, points, {"x": nearest}, 2)
            is_lower = side * self._confined.flow(nearest, **points).V < side * here.V
            joins = (ahead > 0).any(axis=0) & (np.sign(last - first) == downhill) & is_lower
            edges[:, rows[joins]], status[rows[joins]] = (first[joins], last[joins]), outcome[joins]
        return edges, status


def _within(parameters: Mapping[str, Any], low: Array, high: Array) -> dict[str, Any]:
    return {**parameters, _LOW: np.arcsinh(low).clip(-1000, 1000), _HIGH: np.arcsinh(high).clip(-1000, 1000)}


def _rows(points: Mapping[str, Array], rows: NDArray[np.intp]) -> dict[str, Array]:
    return {name: x[rows] for name, x in points.items()}
