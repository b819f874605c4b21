"""The folder that a command writes to. Files are drafted apart, and checked before they take their places."""

import contextlib
import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from maskshed.errors import MaskshedError, UsageError
from maskshed.io.files import cause, is_url, public
from maskshed.io.written import NOTE, note_written, read_written
from maskshed.store.guard import Guard
from maskshed.video.images import is_image
from maskshed.video.sources import is_video


class Drafts:
    """A hidden folder within the output, whose files `deliver` moves to the same names in the output."""

    def __init__(self, folder: Path, output: Path, guard: Guard) -> None:
        self.folder, self._output, self._guard = folder, output, guard
        self._written = set(map(Path, read_written(str(output)) if (output / NOTE).exists() else ()))

    def deliver(self) -> None:
        """Moves all the files or, if the guard refuses one, none. A file that would not change is left."""
        moves, targets = {}, []
        for draft in sorted(path for path in self.folder.rglob("*") if path.is_file()):
            target = self._output / draft.relative_to(self.folder)
            targets.append(target)
            if target.is_dir():
                raise UsageError(f"{target} is a folder; write to another place")
            if not (target.is_file() and filecmp.cmp(draft, target, shallow=False)):
                self._guard.check(target, exported=target.parent in self._written)
                moves[draft] = target
        footage = {path for path in targets if is_video(path.name)}
        footage |= {path.parent for path in targets if is_image(path.name)}
        note_written(
            self._output, (path.relative_to(self._output).as_posix() for path in footage - self._written)
        )
        for draft, target in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # A link is replaced, and not written through.
            shutil.move(draft, target)
        shutil.rmtree(self.folder)
        self.folder.mkdir()


@contextlib.contextmanager
def drafting(output: Path, guard: Guard) -> Iterator[Drafts]:
    """What is left at the end is delivered, unless the block raises."""
    output = Path(os.path.realpath(output))
    with explained(output), tempfile.TemporaryDirectory(prefix=".maskshed-", dir=output) as scratch:
        drafts = Drafts(Path(scratch, "drafts"), output, guard)
        drafts.folder.mkdir()
        yield drafts
        drafts.deliver()


def output_folder(
    location: str | os.PathLike[str], overwrite: bool | None, own_file: str | None = None
) -> Path:
    """Make the folder. One that holds something is refused, unless `own_file` shows that we wrote it.

    `overwrite` is None for a command with no such option.
    """
    if is_url(location):
        raise UsageError(
            f"{public(location)}: give a local folder, and copy it to the object store afterwards"
        )
    folder = Path(location).expanduser()
    if folder.is_file():
        raise UsageError(f"{folder} is a file; give a folder")
    with explained(folder):
        Guard().check(folder)
        folder.mkdir(parents=True, exist_ok=True)
        other = next((path for path in folder.iterdir() if not path.name.startswith(".")), None)
        if other and not overwrite and not (own_file and (folder / own_file).exists()):
            other_way = (
                "" if overwrite is None else ", or give --overwrite, which spares sources, prompts and stores"
            )
            raise UsageError(f"{folder} already holds {other.name}: name a new folder{other_way}")
    return folder


@contextlib.contextmanager
def explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MaskshedError(f"cannot write to {target}: {cause(error)}") from error
