"""What no command may write over, whatever its flags: sources, prompts and stores.

Files are told by their identity on the disk, so neither a link nor another case gets past.
"""

import functools
import hashlib
import io
import json
import os
from collections.abc import Hashable, Iterable
from pathlib import Path

from maskshed.errors import UsageError, VideoError
from maskshed.io import files
from maskshed.io.written import MARKER
from maskshed.prompts.masks import MaskReader, object_ids, save_labels
from maskshed.store.files import Folder
from maskshed.store.layout import WORK
from maskshed.store.records import SCHEMAS
from maskshed.store.tables import Tables
from maskshed.video.fingerprints import unchanged
from maskshed.video.images import is_image
from maskshed.video.sources import is_video
from maskshed_stages.core import rle

INPUTS = "inputs.json"
"""In a store: the local files and folders, other than videos, that its runs were given."""
_STORE_PARTS = {MARKER, WORK, INPUTS, *SCHEMAS}


class Guard:
    """Protects every store, the sources and prompts of this one, and the command's own `inputs`."""

    def __init__(self, store: Tables | None = None, inputs: Iterable[files.Location | None] = ()) -> None:
        self._store = store
        given = [*_local(inputs), *(_remembered(store.folder) if store else ())]
        self._inputs = set(map(files.identity, given))
        self._moved: dict[Path, bool] = {}

    def check(self, path: Path, exported: bool = False) -> None:
        """Raises `UsageError` unless this file may be written. `exported`: an export wrote its folder."""
        path = path.expanduser().absolute()
        routes = Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))
        for route in dict.fromkeys(routes):
            if harm := self._harm_to_stores(route) or self._harm_to_inputs(route, exported):
                raise UsageError(f"{files.public(path)} {harm}; write to another place")

    def _harm_to_stores(self, path: Path) -> str | None:
        for part in path, *path.parents:
            is_own = part.name.casefold() in _STORE_PARTS and (part.parent / MARKER).exists()
            if is_own or files.identity(str(part)) in self._store_parts:
                return "would be written among a store's own files"
        return None

    def _harm_to_inputs(self, path: Path, exported: bool) -> str | None:
        own, folder = files.identity(str(path)), files.identity(str(path.parent))
        is_footage = is_image(path.name) or is_video(path.name)
        if is_footage and path.parent.is_dir() and (folder in self._inputs or self._is_source(path.parent)):
            return "would be written among the frames or masks that were given as input"
        if not path.exists():
            return None
        if self._is_source(path) or (is_footage and own in self._linked_frames):
            return "is a source of the store"
        above = map(files.identity, map(str, path.parents if is_footage else ()))
        if not self._inputs.isdisjoint([own, *above]):
            return "was given as input"
        return "is a prompt of the store" if is_image(path.name) and self._is_prompt(path, exported) else None

    def _is_source(self, path: Path) -> bool:
        """Where the store says, or moved since: then it is known by its name and its bytes."""
        found, gone = self._sources
        if path.name in gone and path.exists() and path not in self._moved:
            self._moved[path] = any(unchanged(str(path), fingerprint) for fingerprint in gone[path.name])
        return files.identity(str(path)) in found or self._moved.get(path, False)

    def _is_prompt(self, path: Path, exported: bool) -> bool:
        """By its masks. An export holds those too, on a prompted frame, and may be replaced unless edited."""
        if not self._prompt_digests:
            return False
        try:
            labels = MaskReader().read(path)
        except VideoError:
            return False
        if exported:
            save_labels(
                as_written := io.BytesIO(), labels.astype("uint8" if labels.max() < 255 else "uint16")
            )
            if as_written.getvalue() == path.read_bytes():
                return False
        codes = (rle.encode(labels == id_) for id_ in object_ids(labels))
        return any(hashlib.sha256(code.encode()).hexdigest() in self._prompt_digests for code in codes)

    @functools.cached_property
    def _store_parts(self) -> set[Hashable]:
        """A table may be a link to another disk."""
        if self._store is None or not self._store.folder.is_local:
            return set()
        return {files.identity(self._store.folder.path(name)) for name in _STORE_PARTS}

    @functools.cached_property
    def _sources(self) -> tuple[dict[Hashable, str], dict[str, set[str]]]:
        """The paths of those that are found, by identity, and the fingerprints of the others, by name."""
        found, gone = dict[Hashable, str](), dict[str, set[str]]()
        for source, fingerprint in self._rows("SELECT source, source_fingerprint FROM videos"):
            if os.path.exists(source):
                found[files.identity(source)] = source
            elif fingerprint and not files.is_url(source):
                gone.setdefault(files.name_of(source), set()).add(fingerprint)
        return found, gone

    @functools.cached_property
    def _linked_frames(self) -> set[Hashable]:
        folders = filter(os.path.isdir, self._sources[0].values())
        return {files.identity(e.path) for folder in folders for e in os.scandir(folder) if e.is_symlink()}

    @functools.cached_property
    def _prompt_digests(self) -> set[str]:
        return {
            digest for (digest,) in self._rows("SELECT DISTINCT sha256(rle) FROM prompts WHERE rle <> ''")
        }

    def _rows(self, query: str) -> Iterable[tuple[str, ...]]:
        return zip(*self._store.sql(query).to_pydict().values(), strict=True) if self._store else ()


def remember_inputs(folder: Folder, inputs: Iterable[object]) -> None:
    """For the run that holds the store: later commands will not write over those of these that are paths."""
    known = _remembered(folder)
    if new := set(_local(inputs)) - set(known):
        folder.write(INPUTS, json.dumps([*known, *sorted(new)], indent=0).encode())


def _remembered(folder: Folder) -> list[str]:
    return json.loads(folder.read(INPUTS) or "[]")


def _local(inputs: Iterable[object]) -> list[str]:
    paths = (os.path.abspath(os.path.expanduser(p)) for p in inputs if isinstance(p, str | os.PathLike))
    return list(filter(os.path.exists, paths))
