"""Inequalities outside which a hypothesis has zero likelihood."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from pipelines.runtime.errors import PipelineError
from pyaspic.formula import parse

_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_SIGNS = str.maketrans({"\N{LESS-THAN OR EQUAL TO}": "<=", "\N{GREATER-THAN OR EQUAL TO}": ">="})


class Condition:
    """One inequality between two formulas, such as ``alpha < beta^2``."""

    def __init__(self, text: str) -> None:
        self.text = str(text)
        parts = re.split(r"(!?[<>=]+)", self.text.translate(_SIGNS))
        if len(parts) != 3 or parts[1] not in _COMPARISONS or not all(part.strip() for part in parts):
            raise PipelineError(f"cannot read the condition {text!r}; write one inequality, as in 'a < 2*b'")
        self._left, self._compare, self._right = parse(parts[0]), _COMPARISONS[parts[1]], parse(parts[2])
        self.needs = frozenset(self._left.names) | frozenset(self._right.names)
        if not self.needs:
            raise PipelineError(f"the condition {text!r} holds no parameter; e and pi are constants")

    def holds(self, values: Mapping[str, NDArray[np.float64]]) -> NDArray[np.bool_]:
        """Return where the inequality is true. It is false where either side is NaN."""
        return self._compare(self._left.evaluate(values), self._right.evaluate(values))
