"""A method's settings, as the user gives them. The method checks their names and values."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from maskshed.errors import UsageError
from maskshed.io.files import cause


def read_settings(file: Path | str | None, assignments: Sequence[str] = ()) -> dict[str, Any]:
    """The `name = value` lines of a TOML file, overruled by NAME=VALUE assignments. Dashes may join words."""
    settings = {} if file is None else _read_toml(Path(file))
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise UsageError(f"a setting is given as NAME=VALUE, not as {assignment!r}")
        settings[_spelling(name)] = value.strip()
    return settings


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {cause(error)}") from None
    settings = {}
    for name, value in table.items():
        if isinstance(value, dict):
            raise UsageError(f"{path}: settings stand at the top level, so remove the heading [{name}]")
        if _spelling(name) in settings:
            raise UsageError(f"{path}: {name!r} is given twice")
        settings[_spelling(name)] = value
    return settings


def _spelling(name: str) -> str:
    return name.strip().lower().replace("-", "_")
