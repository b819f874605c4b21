"""What the formats share: the exporter's shape, and the names of its files."""

import contextlib
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TextIO

from maskshed.store.selection import ChosenVideo

UNLABELLED = "object"
"""The category of an object that has no label."""


@dataclass(frozen=True)
class Options:
    folder: Path
    """Where files are drafted. They are moved to the output after each video."""
    labels: list[str | None]
    """All that occur in the store."""
    frames: bool = False
    prores: bool = False
    whole: bool = True
    """No condition narrowed the rows."""

    def categories(self) -> dict[str, int]:
        names = sorted({label or UNLABELLED for label in self.labels}) or [UNLABELLED]
        return {name: number for number, name in enumerate(names, 1)}


class Exporter(ABC):
    takes: ClassVar[tuple[str, ...]] = ()
    """Which of the options `frames` and `prores` mean something to it."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.resources = contextlib.ExitStack()

    @abstractmethod
    def write(self, video: ChosenVideo) -> None:
        """A `VideoError` fails this video alone."""

    def finish(self) -> None:  # noqa: B027
        """Write what spans the videos."""

    def close(self) -> None:
        self.resources.close()

    def path(self, relative: str) -> Path:
        """A file below the output folder, with its own folder made."""
        path = self.options.folder / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def json_array(self) -> "JsonArray":
        spool = tempfile.TemporaryFile("w+", encoding="ascii", dir=self.options.folder.parent)  # noqa: SIM115
        return JsonArray(self.resources.enter_context(spool))


class JsonArray:
    """A JSON array that grows on disk."""

    def __init__(self, spool: TextIO) -> None:
        self._spool = spool
        self.length = 0

    def append(self, value: Any) -> None:
        self.begin_item().write(compact(value))

    def begin_item(self) -> TextIO:
        """For an item that is itself too large to hold: the caller writes its text."""
        self._spool.write(",\n" if self.length else "")
        self.length += 1
        return self._spool

    def copy_to(self, file: TextIO) -> None:
        self._spool.seek(0)
        file.write("[")
        shutil.copyfileobj(self._spool, file)
        file.write("]")


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def write_dataset(path: Path, categories: dict[str, int], **arrays: JsonArray) -> None:
    """The outer object that COCO and YouTube-VIS have in common."""
    listed = [{"id": number, "name": name, "supercategory": name} for name, number in categories.items()]
    head = {"info": {"description": "Masks found by maskshed"}, "licenses": [], "categories": listed}
    with path.open("w", encoding="ascii") as file:
        file.write(compact(head).removesuffix("}"))
        for name, array in arrays.items():
            file.write(f',\n"{name}":')
            array.copy_to(file)
        file.write("}\n")


def contained(name: str) -> str:
    """A video's name as a relative path that stays below the folder. A manifest's ids may be any text."""
    parts = name.replace("\\", "%5C").replace("\0", "%00").split("/")
    escaped = "/".join("%" + part if part in ("", ".", "..") else part for part in parts)
    return escaped.replace(":", "%3A") if os.name == "nt" else escaped
