"""What an HBase Result is a list of."""

from typing import NamedTuple


class Cell(NamedTuple):
    """One version of one column of a row. `timestamp` counts milliseconds."""

    row: bytes
    family: bytes
    qualifier: bytes
    timestamp: int
    value: bytes


class DeleteMarker(NamedTuple):
    """A cell that hides others. Only an export of a raw scan holds any.

    `type` is HBase's code: 8 deletes a version, 10 a family's version, 12 a column, 14 a family.
    """

    row: bytes
    family: bytes
    qualifier: bytes
    timestamp: int
    value: bytes
    type: int
