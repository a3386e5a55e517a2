"""The few file operations of a commit. Apart from `match`, they take names, never patterns."""

import contextlib
import glob
import os
import shutil
from collections.abc import Sequence
from typing import BinaryIO

from apache_beam.io.filesystem import BeamIOError
from apache_beam.io.filesystems import FileSystems

from beam_tfrecord.core.files import create_file, is_remote
from beam_tfrecord.core.remote import match_remote


class LocalStorage:
    def create(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return create_file(path)

    def close(self, file: BinaryIO) -> None:
        with file:
            file.flush()
            os.fsync(file.fileno())  # The bytes must reach the disk before the rename does.

    def match(self, pattern: str) -> dict[str, int]:
        paths = glob.glob(pattern, include_hidden=True)
        return {path: os.path.getsize(path) for path in paths if os.path.isfile(path)}

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def delete_folder(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def rename(self, moves: dict[str, str]) -> None:
        for source, final in moves.items():
            if os.path.lexists(final):  # Such as "a" after "A", where case is ignored.
                raise FileExistsError(f"{final} appeared during the commit")
            os.makedirs(os.path.dirname(final) or ".", exist_ok=True)
            os.rename(source, final)


class RemoteStorage:
    def create(self, path: str) -> BinaryIO:
        self._make_parents([path])
        return create_file(path)

    def close(self, file: BinaryIO) -> None:
        file.close()

    def match(self, pattern: str) -> dict[str, int]:
        return dict(match_remote(pattern))

    def delete(self, paths: Sequence[str]) -> None:
        if paths:
            # Beam takes these as names on S3, and as patterns everywhere else.
            as_names = paths[0].startswith("s3://")
            FileSystems.delete(list(paths if as_names else map(glob.escape, paths)))

    def delete_folder(self, folder: str) -> None:
        with contextlib.suppress(BeamIOError, OSError):
            FileSystems.delete([folder + "/"])

    def rename(self, moves: dict[str, str]) -> None:
        if moves:
            self._make_parents(list(moves.values()))
            FileSystems.rename(list(moves), list(moves.values()))

    def _make_parents(self, paths: Sequence[str]) -> None:
        if FileSystems.get_filesystem(paths[0]).has_dirs():
            for folder in {path.rpartition("/")[0] for path in paths}:
                with contextlib.suppress(BeamIOError, OSError):  # It exists, or the write fails.
                    FileSystems.mkdirs(folder)


def modified_at(path: str) -> float:
    return float(FileSystems.last_updated(path))


def storage_for(path: str) -> LocalStorage | RemoteStorage:
    return RemoteStorage() if is_remote(path) else LocalStorage()
