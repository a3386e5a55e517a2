"""The names of shards, and which existing files are an earlier output of the same name."""

import glob
import numbers
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache

from beam_tfrecord.core.files import is_remote
from beam_tfrecord.core.patterns import is_hidden

_FIELD = re.compile("(S+|N+|U+|W+|V+)")
_UNSAFE = re.compile(r"[\\\x00-\x1f\x7f]")


@dataclass(frozen=True, order=True)
class Target:
    """One set of shards with one count. `window` and `window_utc` fill a template's W and V."""

    destination: str = ""
    window: str = "GlobalWindow"
    window_utc: str = "GlobalWindow"
    pane: int = 0


def check_template(template: str) -> None:
    if template and "S" not in template:
        raise ValueError(f"Shard number pattern S+ not found in shard_name_template: {template}")


def names_window(template: str) -> bool:
    return "W" in template or "V" in template


def destination_text(value: object) -> str:
    """The folder that a destination stands for, which cannot lead out of the prefix's."""
    if isinstance(value, bytes):
        value = value.decode()
    is_numpy_scalar = getattr(value, "shape", None) == ()
    if not (isinstance(value, str | numbers.Number | date) or is_numpy_scalar):
        raise ValueError(f"a destination must be text, a number or a date, not {value!r}")
    return _checked(str.__str__(value) if isinstance(value, str) else str(value))


@lru_cache(1 << 14)
def _checked(text: str) -> str:
    for part in text.split("/"):
        if not part or is_hidden(part) or _UNSAFE.search(part) or len(part.encode()) > 255:
            raise ValueError(
                f"{text!r} cannot be a destination: no part of it may be empty, start with ., _ or "
                "beam-temp-, hold a backslash or a control character, or be longer than 255 bytes"
            )
    return text


@dataclass(frozen=True)
class Naming:
    prefix: str
    template: str
    suffix: str

    def name(self, target: Target, index: int, count: int) -> str:
        numbers = {"S": index, "N": count, "U": uuid.uuid4().int}
        return self._fill(target, str, lambda run: f"{numbers[run[0]]:0{len(run)}}")

    def stem(self, target: Target) -> str:
        """What every name of `target` starts with."""
        return self._fill(target, str, lambda run: "\0").partition("\0")[0]

    def glob(self, target: Target, *, any_window: bool = False) -> str:
        """Matches every name of `target` and of its later panes, and maybe more."""
        template = self.template
        if any_window:  # Like a number, the window then becomes a wildcard.
            template, target = re.sub("[WV]", "S", template), replace(target, pane=0)
        start = Naming(self.prefix, template, "")._fill(target, glob.escape, lambda run: "*")
        has_panes = names_window(self.template) and not start.endswith("*")
        return start + "*" * has_panes + glob.escape(self.suffix)

    def is_later_pane(self, target: Target, path: str) -> bool:
        match = re.search(rf"-pane-([0-9]+){re.escape(self.suffix)}\Z", path)
        return match is not None and self.is_earlier_output(
            replace(target, pane=int(match[1])), path
        )

    def is_earlier_output(self, target: Target, path: str) -> bool:
        if "U" in self.template:
            return False
        match = re.fullmatch(self._fill(target, re.escape, self._digits), path, re.ASCII)
        if match is None:
            return False
        runs = (run[0] for run in _FIELD.findall(self.template) if run[0] in "SN")
        numbers = dict(zip(runs, map(int, match.groups()), strict=True))
        index, count = numbers.get("S", 0), numbers.get("N")
        # A longer prefix that ends in digits would read as an index beyond the count.
        return (count is None or index < count) and path == self.name(target, index, count or 0)

    def first_unrecognised_index(self) -> int | None:
        """Without a count, an index wider than the template is not known as earlier output."""
        width = re.search("S+", self.template)
        return 10 ** len(width[0]) if width and not re.search("[NU]", self.template) else None

    def new_temp_folder(self) -> str:
        folder, _ = self._split_prefix()
        return f"{folder}.beam-tfrecord-{uuid.uuid4().hex}"

    def _digits(self, run: str) -> str:
        return rf"(\d{{{len(run)}{',' if 'N' in self.template else ''}}})"

    def _split_prefix(self) -> tuple[str, str]:
        cut = max(
            self.prefix.rfind("/"), -1 if is_remote(self.prefix) else self.prefix.rfind(os.sep)
        )
        folder, base = self.prefix[: cut + 1], self.prefix[cut + 1 :]
        if folder.endswith("://"):
            raise ValueError(f"{self.prefix} names a bucket: add a file name, as in .../part")
        # Spelled as a listing spells it.
        return folder if is_remote(folder) else re.sub("(?<=.)/{2,}", "/", folder), base

    def _fill(
        self, target: Target, text: Callable[[str], str], number: Callable[[str], str]
    ) -> str:
        folder, base = self._split_prefix()
        parts = [
            text(f"{folder}{target.destination}/{base}" if target.destination else folder + base)
        ]
        for position, run in enumerate(_FIELD.split(self.template)):
            if position % 2 and run[0] in "SNU":
                parts.append(number(run))
            elif position % 2:
                parts.append(text(target.window if run[0] == "W" else target.window_utc))
            else:
                parts.append(text(run))
        parts.append(text(f"-pane-{target.pane}{self.suffix}" if target.pane else self.suffix))
        return "".join(parts)
