"""What stands before '=': it must name the quantity that was asked for, and it may name the field."""

import re
from typing import Literal, NoReturn

from .grammar import CLOSERS
from .tokens import FormulaError, Token

#: What a formula stands for. A "value" is anything else, such as a limit or a prior, and has no left side.
Role = Literal["potential", "coupling", "kinetic", "value"]

#: The usual symbol of each quantity, and a pattern of all the names that are known to mean it.
_NAMES = {
    "potential": (
        "V",
        r"([VUvu]|[Pp]ot|POT|[Pp]otential|POTENTIAL)([0-9]*|eff|inf|tot|phi|[EJ]|_(?!(phi)+$)\w+)",
    ),
    "coupling": ("F", "[Ff]"),
    "kinetic": ("K", "[KZG]"),
}
#: Among several arguments, these are fields, and all other names are parameters.
_FIELDS = frozenset(["phi", "Phi", "PHI", "chi", "psi", "Psi", "sigma", "theta", "h", "x"])
_F_OF_R = (
    "a function of R is a theory of gravity, not a potential. R + R^2 is the catalogue's model SI, and its "
    "corrections are CCSI1 and RPI1. Give any other f(R) in its scalar form: with phi = f'(R), the potential "
    "is (R*phi - f)/2, with --coupling phi --kinetic 0."
)
_NOT_A_FIELD = {
    "R": _F_OF_R,
    "N": "N usually counts e-folds. Give the potential as a function of the field, and call that phi.",
    "t": "t is usually the time. Give the potential as a function of the field, and call that phi.",
    "k": "a function of the wavenumber is not a potential; a factor on the spectrum goes in --modulation.",
    "X": "X is usually the kinetic term. Give only the potential, and a factor K(phi) on X in --kinetic.",
}
_INSTEAD = {
    "H": "The Hubble rate H(phi) belongs to the potential 3*H^2 - 2*(dH/dphi)^2.",
    "W": "For a superpotential, give the scalar potential that follows from it.",
    "K": "A factor on the kinetic term goes in --kinetic, and so does what a Kahler potential gives.",
    **dict.fromkeys(("F", "f", "Omega"), "A factor on R goes in --coupling."),
    **dict.fromkeys(("L", "S"), "Of a Lagrangian, give V here, and the rest in --kinetic and --coupling."),
}


def field_named(left: list[Token], role: Role, text: str) -> str | None:
    """Return the field that the tokens before '=' name, if they name one.

    Raises
    ------
    FormulaError
        If they are not known to stand for the quantity `role`.
    """

    def fail(problem: str) -> NoReturn:
        raise FormulaError.at(text, left[0].start if left else 0, problem)

    if role == "value":
        fail("give only what stands to the right of '='.")
    symbol, known = _NAMES[role]
    words = [token.text for token in left]
    shape = "".join("n" if token.kind == "name" else token.text for token in left)
    if not re.fullmatch(r"n([(\[{]n([,;]n)*[)\]}])?", shape) or (
        words[1:] and CLOSERS[words[1]] != words[-1]
    ):
        fail(f"the left side must be {symbol} or {symbol}(phi); solve for that, and give the right of '='.")
    arguments = words[2 : words.index(";") if ";" in words else -1 : 2]
    if len(arguments) == 1 and arguments[0] in _NOT_A_FIELD:
        fail(_NOT_A_FIELD[arguments[0]])
    if not re.fullmatch(known, words[0]):
        instead = _INSTEAD.get(words[0].partition("_")[0], "") if role == "potential" else ""
        what = "kinetic factor" if role == "kinetic" else role
        fail(
            f"{words[0]} is not known as a name of the {what}. {instead} "
            f"If it is the {what}, call it {symbol}."
        )
    if len(arguments) > 1:
        arguments = [name for name in arguments if name in _FIELDS]
        if len(arguments) != 1:
            fail(
                f"there can be only one field, and it is not clear which; name it alone, as in {symbol}(phi)."
            )
    return arguments[0] if arguments else None
