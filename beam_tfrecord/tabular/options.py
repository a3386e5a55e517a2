"""What users can say about their tables where the files leave it open."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

QUOTINGS = ("double", "backslash", "none")


@dataclass(frozen=True)
class TextOptions:
    """How CSV and JSON Lines are spelled. Each field is the `convert` flag of the same name.

    None leaves the choice to the files, and a file that is ambiguous about it is refused.
    """

    encoding: str | None = None
    delimiter: str | None = None
    quoting: str = "double"
    skip_rows: int | None = None
    skip_footer: int | None = None
    names: Sequence[str] | None = None
    null: Sequence[str] = ()
    decimal: str | None = None
    date_format: str | None = None
    sample: int | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding} is not a known text encoding") from None
        delimiter = "," if self.delimiter is None else self.delimiter
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError(f"--delimiter must be one ASCII character, not {delimiter!r}")
        if self.quoting not in QUOTINGS:
            raise ValueError(f"--quoting must be one of {', '.join(QUOTINGS)}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be . or , and not {self.decimal!r}")
        if min(self.skip_rows or 0, self.skip_footer or 0, self.sample or 0) < 0:
            raise ValueError("--skip-rows, --skip-footer and --sample must not be negative")
