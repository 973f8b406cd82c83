"""Linear algebra with NumPy's signatures, on matrices or stacks of them."""

from wavesim.arrays.contractions import cross, diagonal, matrix_transpose, tensordot, trace, vecdot
from wavesim.arrays.products import matmul, outer
from wavesim.core.deferring import make_deferrable
from wavesim.linalg.matrices import (
    cholesky,
    det,
    eigh,
    eigvalsh,
    inv,
    matrix_power,
    matrix_rank,
    pinv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from wavesim.linalg.norms import matrix_norm, norm, vector_norm

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


make_deferrable(globals(), __all__)
