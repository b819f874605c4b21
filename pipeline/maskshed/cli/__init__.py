"""The command line. Commands import what is heavy inside their function, so that `--help` answers at once."""

import atexit
import faulthandler
import gc
import importlib
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from maskshed.cli import commands
from maskshed.errors import MaskshedError, UsageError
from maskshed.io.heap import keep_freed_blocks


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Object masks for every frame of your videos, as Parquet tables.")(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    return app


@contextmanager
def _stopped_by_sigterm() -> Iterator[None]:
    """SIGTERM, which schedulers send, tidies up as Ctrl-C does. Only the exit code differs."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` sends it twice, and the second would cut the tidying short.
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        if received:
            sys.exit(128 + signal.SIGTERM)


def main() -> None:
    keep_freed_blocks()
    # The libraries' many objects are no garbage, yet searching them takes a sixth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    faulthandler.enable(2)  # A decoder that crashes in this process says where, on standard error.
    try:
        with _stopped_by_sigterm():
            build_app()(prog_name="maskshed")
    except MemoryError:
        sys.exit("maskshed: out of memory")
    except MaskshedError as error:
        print(f"maskshed: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
