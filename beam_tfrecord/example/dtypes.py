"""The types of single values, and the kind of list that holds each in an Example."""

import datetime
import decimal
from dataclasses import dataclass
from typing import Any

# The field numbers of a Feature's three lists.
NO_KIND, BYTES, FLOAT, INT64 = range(4)
KIND_NAMES = ("no kind", "bytes", "float", "int64")

INT64_RANGE = (-(2**63), 2**63 - 1)
INTEGER_RANGES = {
    "bool": (0, 1),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
FLOATS = ("float16", "float32", "float64")
TIMES = ("timestamp", "date", "time", "duration")
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


@dataclass(frozen=True, repr=False)
class DType:
    """`name` is a NumPy number type, "bytes", "str", "decimal" or one of `TIMES`."""

    name: str
    unit: str = ""  # Of a time, as NumPy writes it.
    zone: str | None = None
    digits: tuple[int, int] | None = None  # A decimal's precision and scale.
    python: type | None = None  # Beam's Timestamp, where rows hold that and not a datetime.

    def __repr__(self) -> str:
        parts = self.digits or filter(None, (self.unit, self.zone))
        details = ", ".join(map(str, parts))
        return f"{self.name}[{details}]" if details else self.name

    @property
    def kind(self) -> int:
        if self.name in ("bytes", "str", "decimal"):
            return BYTES
        return FLOAT if self.name in FLOATS else INT64

    @property
    def is_number(self) -> bool:
        return self.name in INTEGER_RANGES or self.name in FLOATS

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest integer of this type."""
        if self.name == "time":
            return 0, NANOSECONDS["D"] // NANOSECONDS[self.unit] - 1
        return INTEGER_RANGES.get("int32" if self.unit == "D" else self.name, INT64_RANGE)

    def to_numpy(self) -> Any:
        import numpy as np

        if self.name in ("timestamp", "date"):
            return np.dtype(f"datetime64[{self.unit}]")
        if self.name in ("time", "duration"):
            return np.dtype(f"timedelta64[{self.unit}]")
        return np.dtype(self.name if self.is_number else object)

    def to_arrow(self) -> Any:
        import pyarrow as pa

        match self.name:
            case "bytes":
                return pa.large_binary()
            case "decimal" if self.digits:
                return (pa.decimal128 if self.digits[0] <= 38 else pa.decimal256)(*self.digits)
            case "str" | "decimal":
                return pa.large_string()
            case "timestamp":
                return pa.timestamp(self.unit, self.zone)
            case "date":
                return pa.date32() if self.unit == "D" else pa.date64()
            case "time":
                return (pa.time32 if self.unit in ("s", "ms") else pa.time64)(self.unit)
            case "duration":
                return pa.duration(self.unit)
        return pa.type_for_alias(self.name)


_PYTHON_TYPES: dict[type, DType] = {
    bool: DType("bool"),
    int: DType("int64"),
    float: DType("float32"),
    bytes: DType("bytes"),
    str: DType("str"),
    decimal.Decimal: DType("decimal"),
    datetime.datetime: DType("timestamp", "us"),
    datetime.date: DType("date", "D"),
    datetime.time: DType("time", "us"),
    datetime.timedelta: DType("duration", "us"),
}


def as_dtype(dtype: Any) -> DType:
    """From a Python, NumPy, Arrow or TensorFlow type."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    if isinstance(dtype, type) and hasattr(dtype, "from_rfc3339"):
        return DType("timestamp", "us", "UTC", python=dtype)
    if type(dtype).__module__.startswith("pyarrow"):
        found = _from_arrow(dtype)
    elif hasattr(dtype, "as_numpy_dtype"):
        found = DType("bytes") if dtype.name == "string" else _from_numpy(dtype.name)
    else:
        found = _from_numpy(dtype)
    if found is None:
        raise ValueError(f"the type {dtype} is not supported in an Example")
    return found


def _from_numpy(given: Any) -> DType | None:
    import numpy as np

    # NumPy would take None for a double, and any class for an object.
    is_class = isinstance(given, type) and not issubclass(given, np.generic)
    if given is None or (is_class and given is not object):
        return None
    try:
        dtype = np.dtype(given)
    except TypeError:
        return None
    if dtype.kind in "SOUT":
        return DType("bytes" if dtype.kind in "SO" else "str")
    if dtype.kind in "Mm":
        unit, step = np.datetime_data(dtype)
        if (dtype.kind, unit, step) == ("M", "D", 1):
            return DType("date", "D")
        name = "timestamp" if dtype.kind == "M" else "duration"
        return DType(name, unit) if unit in ("s", "ms", "us", "ns") and step == 1 else None
    return DType(dtype.name) if DType(dtype.name).is_number else None


def _from_arrow(given: Any) -> DType | None:
    import pyarrow as pa

    types = pa.types
    if isinstance(given, pa.BaseExtensionType):
        return _from_arrow(given.storage_type)
    if types.is_dictionary(given):
        return _from_arrow(given.value_type)
    if types.is_boolean(given) or types.is_integer(given):
        return DType(str(given))
    if types.is_floating(given):
        return DType(f"float{given.bit_width}")
    if given in (pa.string(), pa.large_string(), pa.string_view()):
        return DType("str")
    binary = given in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.null())
    if binary or types.is_fixed_size_binary(given):
        return DType("bytes")
    if types.is_decimal(given):
        return DType("decimal", digits=(given.precision, given.scale))
    if types.is_timestamp(given):
        return DType("timestamp", given.unit, given.tz)
    if types.is_date(given):
        return DType("date", "D" if types.is_date32(given) else "ms")
    if types.is_time(given) or types.is_duration(given):
        return DType("time" if types.is_time(given) else "duration", given.unit)
    return None
