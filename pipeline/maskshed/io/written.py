"""The note that an export or a report leaves in its folder, so that its files are never taken for inputs.

It names each video file, and each folder of images, and so hides nothing else that the folder holds.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from maskshed.io import files

NOTE = ".maskshed-output"
MARKER = "maskshed.json"
"""The file that makes a folder a store, which is not searched for inputs at all."""


def note_written(folder: Path, names: Iterable[str]) -> None:
    """`names` are relative to the folder, with `/` between their parts."""
    if lines := "".join(json.dumps(name) + "\n" for name in sorted(names)):
        with (folder / NOTE).open("a", encoding="ascii") as file:
            file.write(lines)


def read_written(folder: str) -> frozenset[str]:
    """The URIs that the folder's note names."""
    with files.open_file(files.child(folder, NOTE)) as file:
        lines = [line for line in file.read().splitlines() if line.startswith(b'"')]
    return frozenset(files.child(folder, f"./{json.loads(line)}") for line in lines)
