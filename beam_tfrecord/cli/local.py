"""Beam's local runner, fitted to a command: quiet, on loopback, and never left waiting."""

import contextlib
import logging
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

import grpc  # type: ignore[import-untyped]
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import SubprocessSDKEnvironment


@contextlib.contextmanager
def runner(workers: int) -> Iterator[Any]:
    """Beam's default runner would first try to download Prism."""
    with _without_logs(), _on_loopback(), _ending_if_a_worker_dies():
        yield FnApiRunner(default_environment=_worker_process() if workers > 1 else None)


def _worker_process() -> Any:
    """A worker's error reaches the runner, so its traceback can stay off the terminal."""
    command = shlex.join([sys.executable, "-m", "apache_beam.runners.worker.sdk_worker_main"])
    return SubprocessSDKEnvironment.from_command_string(f"{command} 2>{os.devnull}")


@contextlib.contextmanager
def _without_logs() -> Iterator[None]:
    """Beam logs a traceback for each error that it then raises."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _on_loopback() -> contextlib.AbstractContextManager[None]:
    """The runner listens on every interface, with no authentication and no option against it."""
    new_server = grpc.server

    def loopback_server(*arguments: Any, **keywords: Any) -> Any:
        server = new_server(*arguments, **keywords)
        bind = server.add_insecure_port
        server.add_insecure_port = lambda address: bind(f"localhost:{address.rpartition(':')[2]}")
        return server

    return _replacing(grpc, "server", loopback_server)


@contextlib.contextmanager
def _ending_if_a_worker_dies() -> Iterator[None]:
    """Only the thread that started a worker learns of its death. The runner would wait forever."""
    deaths: list[str] = []

    def on_thread_error(failure: threading.ExceptHookArgs) -> None:
        if "subprocess exited" in str(failure.exc_value) and not deaths:
            deaths.append(str(failure.exc_value))
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)

    # Only a signal ends the main thread's wait, and a background job ignores SIGINT.
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with _replacing(threading, "excepthook", on_thread_error):
            yield
    except KeyboardInterrupt:
        if deaths:
            raise OSError(f"{deaths[0]}. Memory may be short: try fewer --workers") from None
        raise
    finally:
        signal.signal(signal.SIGUSR1, handler)


@contextlib.contextmanager
def _replacing(module: object, name: str, value: object) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, original)
