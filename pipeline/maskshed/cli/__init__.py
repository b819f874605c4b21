"""The command line. Commands import what is heavy inside their function, so that `--help` answers at once."""

import importlib
import pkgutil
import sys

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


def main() -> None:
    keep_freed_blocks()
    try:
        build_app()(prog_name="maskshed")
    except MaskshedError as error:
        print(f"maskshed: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
