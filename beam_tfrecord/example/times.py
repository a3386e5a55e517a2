"""Dates, times and durations as counts of a unit."""

import datetime as dt
from collections.abc import Callable
from typing import Any

from beam_tfrecord.example.dtypes import NANOSECONDS, DType

_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_NUMPY_UNITS = {**NANOSECONDS, "W": 7 * NANOSECONDS["D"], "h": 3600 * 10**9, "m": 60 * 10**9}
_NUMPY_TYPES = {"datetime64": "timestamp", "timedelta64": "duration"}
# What else a type takes, besides its own values.
_ALSO = {("timestamp", "date"), ("date", "timestamp"), ("time", "duration")}


def is_time(value: Any) -> bool:
    return (
        isinstance(value, dt.date | dt.time | dt.timedelta)
        or type(value).__name__ in _NUMPY_TYPES
        or hasattr(value, "to_rfc3339")  # Beam's Timestamp.
    )


def to_count(dtype: DType, value: Any) -> int | None:
    """The value in the unit of `dtype`, or None if it is not exactly that.

    A plain integer type takes the unit that Arrow gives the value: days or microseconds.
    """
    if value != value:  # Not a time, in NumPy and pandas.
        return None
    name, nanoseconds, unit = _measure(value)
    if not dtype.is_number:
        if name != dtype.name and (dtype.name, name) not in _ALSO:
            return None
        unit = dtype.unit
    if nanoseconds is None or unit not in NANOSECONDS:
        return None
    count, rest = divmod(nanoseconds, NANOSECONDS[unit])
    return None if rest else count


def _measure(value: Any) -> tuple[str, int | None, str]:
    """The value's type, its nanoseconds from the epoch or from midnight, and its own unit."""
    if isinstance(value, dt.datetime):
        epoch = _EPOCH if value.utcoffset() is None else _UTC_EPOCH
        since = dt.datetime.combine(value.date(), value.timetz()) - epoch
        return "timestamp", since // _MICROSECOND * 1000 + getattr(value, "nanosecond", 0), "us"
    if isinstance(value, dt.date):
        return "date", (value - _EPOCH.date()).days * NANOSECONDS["D"], "D"
    if isinstance(value, dt.time):
        since = dt.datetime.combine(_EPOCH, value, None) - _EPOCH
        return "time", None if value.tzinfo else since // _MICROSECOND * 1000, "us"
    if isinstance(value, dt.timedelta):
        micros = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        return "duration", micros * 1000 + getattr(value, "nanoseconds", 0), "us"
    if hasattr(value, "to_rfc3339"):
        return "timestamp", getattr(value, "nanos", None) or value.micros * 1000, "us"
    import numpy as np

    unit, step = np.datetime_data(value.dtype)
    scale = _NUMPY_UNITS.get(unit)
    count = None if scale is None else int(value.astype(np.int64)) * step * scale
    return _NUMPY_TYPES[type(value).__name__], count, unit


def restorer(dtype: DType) -> Callable[[int], Any]:
    """Gives `datetime`'s types, or NumPy's for a value that they cannot hold."""
    scale = NANOSECONDS[dtype.unit]
    step = NANOSECONDS["D" if dtype.name == "date" else "us"]
    zone = None
    if dtype.zone and dtype.python is None:
        import pyarrow as pa

        zone = pa.scalar(0, pa.timestamp("s", dtype.zone)).as_py().tzinfo

    def from_micros(micros: int) -> Any:
        if dtype.python is not None:
            return dtype.python(micros=micros)
        since = dt.timedelta(microseconds=micros)
        if dtype.name == "timestamp":
            return _EPOCH + since if zone is None else (_UTC_EPOCH + since).astimezone(zone)
        if dtype.name == "duration":
            return since
        return (_EPOCH + since).date() if dtype.name == "date" else (_EPOCH + since).time()

    def restore(count: int) -> Any:
        try:
            if count * scale % step == 0:
                return from_micros(count * scale // 1000)
        except OverflowError:
            pass
        return dtype.to_numpy().type(count, dtype.unit)

    return restore
