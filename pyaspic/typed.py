"""Models made from a formula that the user types."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from .branches import MAX_BRANCH, OneBranch
from .declaration import Declaration
from .errors import InputError
from .formula import Formula, Role, parse
from .frames import FORMALISMS, METRIC
from .models import Model
from .registry import model

MAX_PARAMETERS = 32
_RESERVED = {
    "x",
    "x_end",
    "phi_end",
    "efolds",
    "P_star",
    "w",
    "ln_rho_reh",
    "ln_R_rad",
    "ln_R_reh",
    "allow_above_end",
    "reheating_fraction",
    "ln_rho_reh_min",
    "N_star",
    "tolerance",
    "pivot_root",
}

Limit = float | str


def from_formula(
    text: str,
    field: Sequence[Limit] | str,
    x_end: Limit | None = None,
    kinetic: str | None = None,
    name: str = "custom",
    *,
    coupling: str | None = None,
    formalism: str | None = None,
    branch: int | str | None = None,
    start: Limit | None = None,
) -> Model:
    """A model from its potential, solved by the same Fortran as the catalogue.

    Parameters
    ----------
    text
        The potential as a formula in ``phi``, in reduced Planck units. Its other names are the
        parameters. It may be pasted from a paper, LaTeX or Mathematica; see `pyaspic.formula.parse`.
    field
        The interval in which to look for inflation, as ``(low, high)`` or ``"low:high"``. A limit is a
        number, ``inf`` or a formula of the parameters. The field may roll either way.
    x_end
        None if inflation ends at eps1 = 1; ``"parameter"`` to pass `x_end` with each call; or its value,
        as a number or a formula of the parameters. Inflation ends before it if eps1 reaches 1 first.
    kinetic
        The factor K(phi) of the kinetic term, K (d phi)^2 / 2.
    name
        What messages and results call the model.
    coupling, formalism
        F(phi) in the Jordan-frame Lagrangian F R/2 - K (d phi)^2/2 - V, and "metric" (the default) or
        "palatini". The field stays phi. E-folds and all densities are those of the Einstein frame.
    branch, start
        If the interval holds several inflating branches: the number of one, counted from 1 towards larger
        phi, or else a value of phi on it, which may be a formula of the parameters.

    Raises
    ------
    InputError
        If a formula cannot be read, the interval is empty, or the parameters exceed `MAX_PARAMETERS`.

    Examples
    --------
    >>> natural = from_formula("1 + cos(phi/f)", field=(0, "pi*f"))
    >>> round(float(natural.predict(f=7.0, w=0.0, ln_rho_reh=-40.0, P_star=2.1e-9).n_s), 3)
    0.961
    """
    potential = parse(text)
    if not potential.node.free >= {"phi"}:
        raise InputError(
            f"The potential '{potential.text}' does not depend on phi; write it with phi as the field, or "
            "name the field on the left, as in 'V(x) = x^2'."
        )
    gravity = [] if coupling is None else [_positive("The coupling", coupling, potential.field, "coupling")]
    formalism = _formalism(formalism, bool(gravity))
    # In the metric formalism the coupling alone gives the field a kinetic term, as in f(R) gravity.
    is_enough = formalism == METRIC and any("phi" in F.names for F in gravity)
    factor = (_read if is_enough else _positive)(
        "The kinetic factor", 1 if kinetic is None else kinetic, potential.field, "kinetic"
    )
    low, high = _interval(field)
    is_input = isinstance(x_end, str) and x_end.strip().lower() == "parameter"
    end = [] if x_end is None or is_input else [_read("x_end", x_end)]
    if end and not math.isfinite(end[0].node.value or 0):
        raise InputError(f"x_end must be finite, not {end[0].text}.")
    choice = _choice(branch, start, x_end is not None)
    places = [low, high, choice] if isinstance(choice, Formula) else [low, high]
    parameters = _parameters([potential, factor, *gravity], places, end)
    declaration = Declaration(
        title=f"V = {potential.text}",
        potential=potential.text,
        parameters=parameters,
        variable="phi",
        kinetic=factor.text,
        coupling=gravity[0].text if gravity else "",
        formalism=formalism,
        branch=(low.text, high.text),
        valid=(f"({low.text}) < ({high.text})",) if low.names or high.names else (),
        search="unique",
        x_end="required" if is_input else "no",
        fixed_end=end[0].text if end else "",
    )
    definition: dict[str, Any] = {
        "name": name,
        "potential": potential.text,
        "field": [low.text, high.text],
        "x_end": "parameter" if is_input else end[0].text if end else None,
        "kinetic": None if kinetic is None else factor.text,
    }
    if gravity:
        definition |= {"coupling": gravity[0].text, "formalism": formalism}
    if choice is None:
        return Model(name, declaration, definition)
    definition |= {"start": choice.text} if isinstance(choice, Formula) else {"branch": choice}
    return OneBranch(name, declaration, definition, choice)


def from_definition(definition: Mapping[str, Any]) -> Model:
    """The model whose `Model.definition` this is."""
    match definition:
        case {"model": str(name)}:
            return model(name)
        case {"potential": text, "field": field, "x_end": x_end, "kinetic": kinetic, "name": str(name)}:
            more = {key: definition.get(key) for key in ("coupling", "formalism", "branch", "start")}
            return from_formula(text, field, x_end, kinetic, name, **more)
    raise InputError(f"This is not the definition of a model: {definition!r:.200}")


def _read(what: str, value: Any, field: str = "phi", role: Role = "value") -> Formula:
    if isinstance(value, str):
        formula = parse(value, field, role)
    elif isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value):
        formula = parse(repr(float(value)).removesuffix(".0"))
    else:
        raise InputError(f"{what} must be a number or a formula, not {value!r:.60}.")
    if math.isnan(formula.node.value or 0):
        raise InputError(f"{what}, {formula.text}, is not a real number.")
    return formula


def _positive(what: str, value: Any, field: str, role: Role) -> Formula:
    formula = _read(what, value, field, role)
    if formula.node.value is not None and not 0 < formula.node.value < math.inf:
        raise InputError(f"{what} must be positive, not {formula.text}.")
    return formula


def _formalism(name: str | None, has_coupling: bool) -> str:
    if name is None:
        return METRIC
    if not has_coupling:
        raise InputError("A formalism goes with a coupling, such as 1 + xi*phi^2; give one, or drop it.")
    if (spelt := str(name).strip().lower()) not in FORMALISMS:
        raise InputError(f"The formalism is {' or '.join(FORMALISMS)}, not {name!r:.60}.")
    return spelt


def _choice(branch: int | str | None, start: Limit | None, has_end: bool) -> int | Formula | None:
    if branch is None:
        return None if start is None else _read("The starting value", start)
    if start is not None or has_end:
        raise InputError(
            f"{'x_end' if start is None else 'The starting value'} already says which branch is meant; "
            "drop the branch's number."
        )
    if str(branch).strip() not in map(str, range(1, MAX_BRANCH + 1)):
        raise InputError(f"Branches are numbered from 1 to {MAX_BRANCH}, so {branch!r:.60} is none of them.")
    return int(branch)


def _interval(field: Any) -> tuple[Formula, Formula]:
    limits = field.split(":") if isinstance(field, str) else field
    if not hasattr(limits, "__len__") or len(limits) != 2:
        raise InputError(
            f"Give the field interval as two limits, such as 0:inf or (0, 'pi*f'), not {field!r:.60}."
        )
    low, high = (_read("A limit of the field", limit) for limit in limits)
    if low.node.value is not None and high.node.value is not None and not low.node.value < high.node.value:
        raise InputError(
            f"The field interval {low.text}:{high.text} is empty; "
            "put the lower limit first, whichever way phi rolls."
        )
    return low, high


def _parameters(physics: list[Formula], limits: list[Formula], end: list[Formula]) -> tuple[str, ...]:
    if any("phi" in formula.names for formula in limits + end):
        raise InputError("The field's limits, start and end may depend on the parameters, but not on phi.")
    names = tuple(dict.fromkeys(name for formula in physics + end for name in formula.names if name != "phi"))
    if unknown := [name for formula in limits for name in formula.names if name not in names]:
        raise InputError(
            f"The field's interval or start uses {unknown[0]}, which is not a parameter of the potential."
        )
    if taken := sorted(_RESERVED.intersection(names)):
        raise InputError(
            f"A parameter cannot be called {taken[0]}, which has a meaning of its own here; rename it."
        )
    if len(names) > MAX_PARAMETERS:
        raise InputError(
            f"The model has {len(names)} parameters and the limit is {MAX_PARAMETERS}; fix some as numbers."
        )
    return names
