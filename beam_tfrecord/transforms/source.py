"""What every reading transform does: match files, read their blocks, decode those."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import Any, Self, TypedDict

import apache_beam as beam
from apache_beam.options.value_provider import ValueProvider
from apache_beam.typehints import typehints

from beam_tfrecord.core.blocks import BLOCK_BYTES, MAX_RECORD_BYTES
from beam_tfrecord.core.errors import Damage
from beam_tfrecord.core.patterns import FileInfo, match_files
from beam_tfrecord.reading.blocks import BlockReader, Format
from beam_tfrecord.tfrecord.options import AnyOptions, compression_name
from beam_tfrecord.transforms.common import count, is_known, once, shown, value_of
from beam_tfrecord.transforms.splittable import FileToRead, Found, ReadBlocks

# Takes a block, an OnDamage or None, and any side inputs. Returns the elements to emit.
Decode = Callable[..., Iterable[Any]]


class ReadOptions(TypedDict, total=False):
    """The keywords that all readers take. Their defaults stand in `Read`."""

    desired_bundle_size: int
    splittable: bool
    max_record_bytes: int


class FileSet:
    """The `file_pattern` of a transform, which may hold ValueProviders."""

    def __init__(self, file_pattern: Any, validate: bool) -> None:
        many = isinstance(file_pattern, Iterable) and not isinstance(file_pattern, str | bytes)
        self._patterns = list(file_pattern) if many else [file_pattern]
        self._validate = validate
        for pattern in self._patterns:
            if not isinstance(pattern, ValueProvider) and not isinstance(value_of(pattern), str):
                raise TypeError(
                    "file_pattern must be a string, a path, a ValueProvider or a list of these, "
                    f"not {pattern!r}"
                )
        if validate and all(map(is_known, self._patterns)):
            self.match()

    def match(self) -> list[FileInfo]:
        return match_files(map(value_of, self._patterns), allow_empty=not self._validate)

    def __str__(self) -> str:
        return ", ".join(map(shown, self._patterns))


def _match_element(pattern: Any) -> list[FileInfo]:
    if hasattr(pattern, "size_in_bytes"):  # The FileMetadata that Beam's MatchFiles emits.
        return [FileInfo(pattern.path, pattern.size_in_bytes)]
    return match_files(pattern, allow_empty=True)


def _to_read(file: FileInfo, block_bytes: int) -> FileToRead:
    return FileToRead(file.path, file.size, block_bytes)


class _DecodeBlocks(beam.DoFn):
    def __init__(self, decode: Decode, with_filename: bool, dead_letters: bool) -> None:
        self._decode = decode
        self._with_filename = with_filename
        self._dead_letters = dead_letters

    def process(self, found: Found, *side_inputs: Any) -> Iterable[Any]:
        damage = list(found.damage)
        elements: Iterable[Any] = ()
        if found.block:
            on_damage = damage.append if self._dead_letters else None
            elements = self._decode(found.block, on_damage, *side_inputs)
            if self._with_filename:
                elements = zip(repeat(found.block.path), elements)
        return chain(elements, _account(found, damage))


def _account(found: Found, damage: list[Damage]) -> Iterator[Any]:
    """Runs after the elements are out, since decoding them adds to `damage`."""
    if found.block:
        count("records_read", len(found.block) - len(damage) + len(found.damage))
    if damage:
        count("skipped_ranges", len(damage))
        count("skipped_bytes", sum(one.length for one in damage))
        yield from (beam.pvalue.TaggedOutput("damage", one) for one in damage)


class Read(beam.PTransform):
    """Reads `files`, or where that is None, the patterns in its input. The order is not kept."""

    def __init__(
        self,
        files: FileSet | None,
        file_format: Format | None,
        compression_type: AnyOptions,
        decode: Decode,
        element_type: Any,
        *,
        with_filename: bool = False,
        desired_bundle_size: int = 64 << 20,
        splittable: bool = True,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        super().__init__()
        if desired_bundle_size < 1:
            raise ValueError(f"desired_bundle_size must be positive, not {desired_bundle_size}")
        self._files = files
        self._reader = BlockReader(
            file_format, compression_name(compression_type), max_record_bytes
        )
        self._decode = decode
        self._element_type = (
            typehints.Tuple[str, typehints.normalize(element_type)]
            if with_filename
            else element_type
        )
        self._with_filename = with_filename
        self._bundle_bytes = desired_bundle_size
        self._splittable = splittable
        self._dead_letters = False

    def with_exception_handling(self) -> Self:
        """Makes the output `(elements, damage)`, and reads on past each `Damage`."""
        self._dead_letters = True
        return self

    def step_arguments(self, pipeline: beam.Pipeline) -> tuple[Any, list[Any]]:
        """The bytes in a block, and the further arguments of `decode`. Each may be a side input."""
        return BLOCK_BYTES, []

    def expand(self, start: Any) -> Any:
        if self._files is None:
            files = start | "Match" >> beam.FlatMap(_match_element)
        else:
            files = start | once("Match", self._files.match)
        read = ReadBlocks(
            self._reader,
            self._bundle_bytes,
            splittable=self._splittable,
            dead_letters=self._dead_letters,
        )
        block_bytes, for_decode = self.step_arguments(start.pipeline)
        found = (
            files
            | "SizeBlocks" >> beam.Map(_to_read, block_bytes)
            | "Spread" >> beam.Reshuffle()
            | "ReadBlocks" >> beam.ParDo(read)
        )
        decode = beam.ParDo(
            _DecodeBlocks(self._decode, self._with_filename, self._dead_letters), *for_decode
        ).with_output_types(self._element_type)
        if not self._dead_letters:
            return found | "Decode" >> decode
        outputs = found | "Decode" >> decode.with_outputs("damage", main="elements")
        outputs.elements.element_type = typehints.normalize(self._element_type)
        outputs.damage.element_type = Damage
        return outputs.elements, outputs.damage

    def display_data(self) -> dict[str, Any]:
        return {
            **({"file_pattern": str(self._files)} if self._files else {}),
            "compression": self._reader.compression or "auto",
            "splittable": self._splittable,
            "desired_bundle_size": self._bundle_bytes,
        }
