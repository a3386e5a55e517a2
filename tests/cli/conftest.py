from typing import NamedTuple

import pytest

from beam_tfrecord.cli.main import main


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")  # Else output depends on the terminal that runs the tests.


@pytest.fixture
def run(capfd):
    """Runs the command in this process."""

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return Done(status, *capfd.readouterr())

    return run


@pytest.fixture
def succeeds(run):
    def succeeds(*arguments):
        done = run(*arguments)
        assert done.status == 0, done.err
        return done.out

    return succeeds


@pytest.fixture
def fails(run):
    def fails(*arguments):
        done = run(*arguments)
        assert done.status != 0
        assert done.err.count("\n") == 1 and "Traceback" not in done.err, done.err
        return done.err

    return fails


@pytest.fixture
def small_runs(monkeypatch):
    """Makes a text file of a few kilobytes behave like one of many megabytes."""
    monkeypatch.setattr("beam_tfrecord.tabular.rows.RUN_BYTES", 200)
    monkeypatch.setattr("beam_tfrecord.tabular.rows.PIECE_BYTES", 1000)
    monkeypatch.setattr("beam_tfrecord.tabular.parquet.PIECE_BYTES", 1000)
    monkeypatch.setattr("beam_tfrecord.cli.convert._GUESS_BYTES", 200)
