"""Products with matrices whose entries lie near a diagonal."""

import numpy as np
from numpy.typing import ArrayLike

from emulator.features import Floats


class Banded:
    """A matrix whose entries lie near a diagonal, kept as blocks of `rows` rows without their zeros."""

    def __init__(self, matrix: Floats, rows: int) -> None:
        self._length, self._dtype, self._blocks = len(matrix), matrix.dtype, []
        for start in range(0, len(matrix), rows):
            block = matrix[start : start + rows]
            columns = used(block.any(axis=0))
            self._blocks.append(
                (slice(start, start + rows), columns, np.ascontiguousarray(block[:, columns]))
            )

    def __matmul__(self, vectors: Floats) -> Floats:
        product = np.empty((self._length, vectors.shape[1]), self._dtype)
        for rows, columns, block in self._blocks:
            np.matmul(block, vectors[columns], out=product[rows])
        return product


def used(flags: ArrayLike) -> slice:
    """Return the shortest slice that holds every true flag."""
    where = np.flatnonzero(flags)
    return slice(where[0], where[-1] + 1) if len(where) else slice(0, 0)
