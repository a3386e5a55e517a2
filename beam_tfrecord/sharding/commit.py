"""Replaces the earlier output with this run's shards, in three steps that can each be repeated.

`plan` changes no final name, `remove_earlier` only deletes, and `publish` only renames. So a
failure leaves the earlier output whole, or shards missing, and never a mix of two runs.
"""

import fnmatch
import glob
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, zip_longest

from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.example.schema import Schema
from beam_tfrecord.reading.blocks import BlockReader
from beam_tfrecord.sharding.names import Naming, Target
from beam_tfrecord.sharding.shards import ShardSeries, ShardSpec, TempFile
from beam_tfrecord.sharding.storage import modified_at, storage_for


@dataclass(frozen=True)
class Tally:
    """What one bundle has to say about the write, apart from its files."""

    rejected: int = 0
    cause: str = ""  # Of one of the rejected rows.
    schemas: tuple[Schema, ...] = ()


@dataclass(frozen=True)
class Policy:
    num_shards: int | Mapping[str, int] = 0
    skip_if_empty: bool = False
    many_targets: bool = False  # Destinations or windows. Only those that get records exist.
    threshold: float = 1.0

    def shards_for(self, destination: str) -> int:
        """0 leaves the count open."""
        if isinstance(self.num_shards, int):
            return self.num_shards
        return self.num_shards.get(destination, 1)


@dataclass(frozen=True)
class Plan:
    folders: set[str]  # One, unless the runner computes a side input anew for each worker.
    moves: list[tuple[TempFile, str]]
    earlier: list[str]


def plan(
    results: Iterable[TempFile | Tally],
    folder: str,
    naming: Naming,
    spec: ShardSpec,
    policy: Policy,
) -> Plan:
    """Gives each shard its final name, or refuses the write."""
    results = list(results)
    files = sorted({result for result in results if isinstance(result, TempFile)})
    folders = {folder, *(file.path.rpartition("/")[0] for file in files)}
    by_target = {target: list(same) for target, same in groupby(files, lambda file: file.target)}
    try:
        _check_tallies([result for result in results if isinstance(result, Tally)], files, policy)
        if not files and not policy.skip_if_empty and not policy.many_targets:
            _check_nothing_is_lost(naming)
            by_target[Target()] = []
        moves: list[tuple[TempFile, str]] = []
        earlier: list[str] = []
        for target, present in _listings(naming, by_target):
            shards = by_target[target]
            least = 0 if policy.skip_if_empty else policy.shards_for(target.destination) or 1
            for group in range(len(shards), least):
                shards += ShardSeries(spec, folder, target, group).close()
            names = [naming.name(target, index, len(shards)) for index in range(len(shards))]
            moves += zip(shards, names, strict=True)
            earlier += _earlier_output(naming, target, names, present)
    except ValueError:
        _delete_folders(folders)
        raise
    return Plan(folders, moves, earlier)


def remove_earlier(plan: Plan) -> Plan:
    # With a shard gone, renaming may have begun, and a file at a final name may be this run's.
    if plan.earlier:
        waiting = _waiting(plan)
        for file, final in plan.moves:
            if file.path not in waiting:
                raise _missing(file, final)
        storage_for(plan.earlier[0]).delete(plan.earlier)
    return plan


def publish(plan: Plan) -> list[str]:
    storage, waiting = storage_for(min(plan.folders)), _waiting(plan)
    for file, final in plan.moves:
        # A shard that no longer waits must be the work of an earlier attempt at this step.
        if file.path not in waiting and storage.match(glob.escape(final)) != {final: file.size}:
            raise _missing(file, final)
    storage.rename({file.path: final for file, final in plan.moves if file.path in waiting})
    _delete_folders(plan.folders)
    return [final for _, final in plan.moves]


def remove_stale_panes(naming: Naming, target: Target, started: float) -> None:
    """Removes a window's later panes that an earlier run wrote, before this one `started`."""
    storage = storage_for(naming.prefix)
    panes = [
        path for path in storage.match(naming.glob(target)) if naming.is_later_pane(target, path)
    ]
    storage.delete([path for path in panes if modified_at(path) < started])


def _missing(file: TempFile, final: str) -> OSError:
    return OSError(f"{file.path}, the shard for {final}, is missing or has another size")


def _delete_folders(folders: set[str]) -> None:
    for folder in folders:
        storage_for(folder).delete_folder(folder)


def _waiting(plan: Plan) -> set[str]:
    present: dict[str, int] = {}
    for folder in plan.folders:
        present |= storage_for(folder).match(glob.escape(folder) + "/*")
    return {file.path for file, _ in plan.moves if present.get(file.path) == file.size}


def _check_tallies(tallies: list[Tally], files: list[TempFile], policy: Policy) -> None:
    rejected = sum(tally.rejected for tally in tallies)
    total = rejected + sum(file.records for file in files)
    if rejected and (rejected == total or rejected / total > policy.threshold):
        cause = next(tally.cause for tally in tallies if tally.rejected)
        raise ValueError(
            f"{rejected} of {total} rows were rejected, so nothing is written. One cause: {cause}"
        )
    schemas = [schema for tally in tallies for schema in tally.schemas]
    for schema in schemas:
        if schema != schemas[0]:
            pairs = list(zip_longest(_columns(schemas[0]), _columns(schema), fillvalue="no more"))
            one, another = max(pairs, key=lambda pair: pair[0] != pair[1])
            raise ValueError(
                f"The tables differ in their schemas, so nothing is written: one has {one}, "
                f"where another has {another}. Pass schema= to convert them all to one"
            )


def _columns(schema: Schema) -> Iterator[str]:
    for field in schema.to_arrow():
        column = f"the column {field.name!r} of {field.type}{'' if field.nullable else ' not null'}"
        yield f"{column} {field.metadata}" if field.metadata else column


def _check_nothing_is_lost(naming: Naming) -> None:
    [(target, present)] = _listings(naming, [Target()])
    for path in _earlier_output(naming, target, [], present):
        try:
            with closing(BlockReader().read(path, ByteRange(), None)) as blocks:
                holds_records = any(blocks)
        except CorruptFileError:
            holds_records = True
        if holds_records:
            raise ValueError(
                f"This write has no records, and would replace {path}, which holds some. "
                "Delete the earlier output, or pass skip_if_empty=True to keep it"
            )


def _listings(naming: Naming, targets: Iterable[Target]) -> Iterator[tuple[Target, list[str]]]:
    """The files that match each target's glob. All windows of a destination share one listing."""
    for _, group in groupby(targets, lambda target: target.destination):
        windows = list(group)
        pattern = naming.glob(windows[0], any_window=len(windows) > 1)
        paths = sorted(storage_for(naming.prefix).match(pattern))
        for target in windows:
            stem = naming.stem(target)
            near = paths[bisect_left(paths, stem) : bisect_left(paths, stem + "\U0010ffff")]
            yield target, fnmatch.filter(near, naming.glob(target)) if near else []


def _earlier_output(
    naming: Naming, target: Target, names: list[str], present: list[str]
) -> list[str]:
    wide = naming.first_unrecognised_index()
    if wide is not None and (stale := naming.name(target, max(wide, len(names)), 0)) in present:
        raise ValueError(
            f"{stale} would be left beside the new shards, as its index is wider than the "
            "template. Delete the earlier output, and widen shard_name_template"
        )
    replaced = set(names)
    return sorted(p for p in present if p in replaced or naming.is_earlier_output(target, p))
