"""Says which dtypes the kernels copy, and checks that they read NumPy's arrays rightly."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.beam_tfrecord.batching._arrays import ALIGNED, CONTIGUOUS, WRITABLE, fields

ARRAY = np.ndarray
OBJECT = np.dtype(object)
NUMBER = (np.number, np.bool_)

_INT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)
_PYTHON_DTYPES = {
    int: _INT64,
    float: _FLOAT64,
    bool: np.dtype(bool),
    str: OBJECT,
    bytes: OBJECT,
}


def dtype_of(sample: Any) -> Any:
    """The dtype in which a scalar or array is copied as it is, or None."""
    dtype: Any = _PYTHON_DTYPES.get(type(sample))
    if dtype is not None or not (type(sample) is ARRAY or isinstance(sample, NUMBER)):
        return dtype
    dtype = sample.dtype
    if dtype is _INT64 or dtype is _FLOAT64:
        return dtype
    if dtype.kind == "O":
        return OBJECT  # An unpickled dtype is equal to NumPy's own, but another object.
    return dtype if dtype.kind in "biufcmM" and dtype.isnative else None


def _check_layout() -> None:
    probe = np.empty((2, 3))
    found = fields(probe)
    usable: cython.int = ALIGNED | CONTIGUOUS | WRITABLE
    if not (
        cython.cast(cython.size_t, found.data) == probe.__array_interface__["data"][0]
        and cython.cast(cython.size_t, found.dtype) == id(probe.dtype)
        and found.flags & usable == usable
        and found.rank == 2
        and (found.shape[0], found.shape[1]) == probe.shape
    ):
        raise ImportError(f"the arrays of NumPy {np.__version__} have an unknown layout")


_check_layout()
