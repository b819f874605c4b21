"""One video's prompts, checked against its frames, in the self-contained form that the store keeps."""

import contextlib
import functools
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from maskshed.errors import VideoError
from maskshed.io import files
from maskshed.io.limits import MAX_OBJECTS
from maskshed.prompts.geometry import fit_box, fit_point
from maskshed.prompts.masks import MaskReader, object_ids
from maskshed.prompts.rows import Given, Row
from maskshed.prompts.schema import PROMPT_COLUMNS
from maskshed.video.frames import Video
from maskshed_stages.core import rle
from maskshed_stages.core.evidence import Absence, Detection, Detections, Evidence, Hint, MaskPrompt, Prompt
from maskshed_stages.core.records import Box, Point

PROMPT_SCHEMA = pa.schema(PROMPT_COLUMNS)


class StoredPrompt(NamedTuple):
    """A row of `PROMPT_SCHEMA`: one mask, box, point or absence."""

    frame: int
    object_id: int | None
    label: str | None = None
    score: float | None = None
    rle: str | None = None
    x0: float | None = None
    y0: float | None = None
    x1: float | None = None
    y1: float | None = None
    x: float | None = None
    y: float | None = None
    inside: bool | None = None
    absent: bool = False

    @property
    def box(self) -> Box | None:
        return None if self.x0 is None else (self.x0, self.y0, self.x1, self.y1)  # type: ignore[return-value]

    @property
    def shows_object(self) -> bool:
        return not self.absent and self.inside is not False


class _Placed(NamedTuple):
    stored: StoredPrompt
    given: Row


@dataclass(frozen=True, eq=False)
class VideoPrompts:
    table: pa.Table
    """Of `PROMPT_SCHEMA`, in the order of frames. A detection has no `object_id`."""
    width: int
    height: int

    @functools.cached_property
    def frames(self) -> list[int]:
        return np.unique(self._frame_column).tolist()

    @functools.cached_property
    def labels(self) -> dict[int, str]:
        named = self.table.select(["object_id", "label"]).drop_null()
        return dict(zip(*named.to_pydict().values(), strict=True))

    @functools.cached_property
    def next_id(self) -> int:
        """Above every id that a prompt names."""
        return max(self.table["object_id"].drop_null().unique().to_pylist(), default=0) + 1

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(rows_of(self.table))

    def at(self, frame: int) -> list[Evidence]:
        """One prompt for each object that is named on this frame, then the detections."""
        start, stop = np.searchsorted(self._frame_column, [frame, frame + 1])
        if start == stop:
            return []
        groups: dict[int | None, list[StoredPrompt]] = defaultdict(list)
        for row in rows_of(self.table.slice(start, stop - start)):
            groups[row.object_id].append(row)
        found = tuple(Detection(row.box, row.label, row.score) for row in groups.pop(None, ()) if row.box)
        prompts = (self._prompt(object_id or 0, rows) for object_id, rows in groups.items())
        return [*prompts, *[Detections(found)] * bool(found)]

    def _prompt(self, object_id: int, rows: list[StoredPrompt]) -> Prompt:
        label = self.labels.get(object_id)
        if rows[0].absent:
            return Absence(object_id, label)
        for mask in filter(None, (row.rle for row in rows)):
            return MaskPrompt(object_id, rle.decode(mask, self.height, self.width), label)
        points = (Point(r.x, r.y, bool(r.inside)) for r in rows if r.x is not None and r.y is not None)
        return Hint(object_id, next((row.box for row in rows if row.box), None), tuple(points), label)

    @functools.cached_property
    def _frame_column(self) -> np.ndarray:
        return self.table["frame"].to_numpy().astype(np.int64)


def resolve(given: Given, video: Video, span: range, earlier: pa.Table | None = None) -> VideoPrompts:
    """Read the masks, and check frames and bounds. `earlier` are stored prompts, which these add to.

    Prompts outside the span are left out. Raises `VideoError`.
    """
    rows = checked_rows(given, video, span, [] if earlier is None else list(rows_of(earlier)))
    prompts = in_effect(rows, video, span)
    assert prompts is not None
    return prompts


def checked_rows(given: Given, video: Video, span: range, old: list[StoredPrompt]) -> list[StoredPrompt]:
    """The rows of `old` with the given prompts added, in order. Raises `VideoError`."""
    placed = _named(list(_place(given, video, span)), old)
    _refuse_conflicts(placed)
    rows = merged(old, [row.stored for row in placed])
    shown = _shown(rows, span)
    for stored, row in placed:
        if stored.inside is False and stored.object_id not in shown:
            raise _error(row, f'object {stored.object_id} has only "not this" points; show where it is too')
    if not shown:
        raise video.error(f"no prompt shows an object in frames {span.start} to {span.stop - 1}")
    known = shown | {row.object_id for row in old}
    return list(rows_of(table_of(in_order(row for row in rows if row.object_id in known))))


def in_effect(rows: list[StoredPrompt], video: Video, span: range) -> VideoPrompts | None:
    """The prompts within the span, of the objects that one of them shows. Raises `VideoError`."""
    shown = _shown(rows, span)
    rows = [row for row in rows if row.frame in span and row.object_id in shown]
    if not rows:
        return None
    objects = {(row.frame, row.object_id or row) for row in rows}
    frame, count = Counter(frame for frame, _ in objects).most_common(1)[0]
    if count > MAX_OBJECTS:
        raise video.error(f"frame {frame} has {count:,} prompts, above the limit of {MAX_OBJECTS:,} objects")
    return VideoPrompts(table_of(in_order(rows)), video.width, video.height)


def objects_outside(given: Given, video: Video, span: range) -> set[int | str]:
    """The objects that prompts show outside the span, by id or else by where the prompt is written."""
    reader, found = MaskReader(), set[int | str]()
    for row in given:
        with contextlib.suppress(ValueError, VideoError):  # A prompt that is left out need not be valid.
            if not row.detection and (frame := _frame_of(row, video, span)) not in span:
                shapes = _shapes(row, StoredPrompt(frame, row.object_id), video, reader)
                found.update(s.object_id or files.public(row.origin) for s in shapes if s.shows_object)
    return found


def digest_of(rows: Iterable[StoredPrompt]) -> str:
    """The same for the same prompts, however they were saved or ordered."""
    digest = hashlib.sha256()
    for row in in_order(rows):
        digest.update(ascii(tuple(row._replace(score=None))).encode())
    return digest.hexdigest()[:24]


def rows_of(table: pa.Table) -> Iterator[StoredPrompt]:
    for batch in table.select(PROMPT_SCHEMA.names).to_batches(10_000):
        yield from map(StoredPrompt._make, zip(*batch.to_pydict().values(), strict=True))


def table_of(rows: list[StoredPrompt]) -> pa.Table:
    return (
        pa.table(list(zip(*rows, strict=True)), schema=PROMPT_SCHEMA) if rows else PROMPT_SCHEMA.empty_table()
    )


def in_order(rows: Iterable[StoredPrompt]) -> list[StoredPrompt]:
    return sorted(rows, key=_order)


def _shown(rows: list[StoredPrompt], span: range) -> set[int | None]:
    return {row.object_id for row in rows if row.shows_object and row.frame in span}


def _order(row: StoredPrompt) -> tuple[object, ...]:
    numbers = (-1 if value is None else value for value in (row.x0, row.y0, row.x1, row.y1, row.x, row.y))
    return row.frame, row.object_id is None, row.object_id or 0, *numbers, row.label or "", row.score or 0


def _error(row: Row, cause: object) -> VideoError:
    origin, cause = files.public(row.origin), str(cause)
    return VideoError(cause if cause.startswith(origin) or origin == "--mask" else f"{origin}: {cause}")


def _frame_of(row: Row, video: Video, span: range) -> int:
    if isinstance(row.at, str):
        return video.frame_named(row.at)
    return span.start if row.at is None else video.frame_at(row.at)


def _place(given: Given, video: Video, span: range) -> Iterator[_Placed]:
    reader = MaskReader()
    for row in given:
        try:
            if (frame := _frame_of(row, video, span)) in span:
                base = StoredPrompt(frame, row.object_id, row.label, row.score)
                yield from (_Placed(stored, row) for stored in _shapes(row, base, video, reader))
        except (ValueError, VideoError) as error:
            raise _error(row, error) from None


def _shapes(row: Row, base: StoredPrompt, video: Video, reader: MaskReader) -> Iterator[StoredPrompt]:
    if row.box is not None:
        x0, y0, x1, y1 = fit_box(row.box, video.width, video.height, row.box_format)
        yield base._replace(x0=x0, y0=y0, x1=x1, y1=y1)
    if row.point is not None:
        point = fit_point(row.point, video.width, video.height)
        yield base._replace(x=point.x, y=point.y, inside=point.inside)
    if row.absent:
        yield base._replace(absent=True)
    if row.mask is not None:
        labels = reader.read(row.mask, (video.width, video.height))
        ids = object_ids(labels)
        if not ids:
            yield base._replace(absent=True)
        elif row.object_id is not None and len(ids) > 1:
            if row.object_id not in ids:
                raise ValueError(f"the mask holds several objects, but not object {row.object_id}")
            ids = [row.object_id]
        for object_id in ids:
            yield base._replace(object_id=row.object_id or object_id, rle=rle.encode(labels == object_id))


def _named(placed: list[_Placed], old: list[StoredPrompt]) -> list[_Placed]:
    """Give ids to the rows that need one. An absence or a "not this" with no id holds for each object."""
    unnamed = [row for row in placed if row.stored.object_id is None and not row.given.detection]
    named = [row for row in placed if row.stored.object_id is not None or row.given.detection]
    named += _numbered([row for row in unnamed if row.stored.shows_object], named, old)
    on_frame: dict[int, set[int]] = defaultdict(set)
    for known in (row.stored for row in named if row.stored.object_id is not None):
        on_frame[known.frame].add(known.object_id or 0)
    everywhere = {row.object_id for row in old if row.object_id}.union(*on_frame.values())
    for stored, row in (row for row in unnamed if not row.stored.shows_object):
        ids = everywhere - on_frame[stored.frame] if stored.absent else on_frame[stored.frame] or everywhere
        if not ids and not everywhere and not (stored.absent and named):
            what = 'a "not this" point' if row.point else "an absence" if row.absent else "an empty mask"
            raise _error(row, f"{what} alone marks no object; add a prompt that shows one")
        named += [_Placed(stored._replace(object_id=object_id), row) for object_id in ids]
    return named


def _numbered(starts: list[_Placed], named: list[_Placed], old: list[StoredPrompt]) -> list[_Placed]:
    """Number boxes and points from 1. Beside a frame's stored prompts they are repeats, or new objects."""
    if not starts:
        return []
    frame = starts[0].stored.frame
    for stored, row in starts:
        if stored.frame != frame:
            raise _error(row, "points on several frames need an object column, to tell which belong together")
    ids = {row._replace(object_id=None): row.object_id for row in old if row.frame == frame}
    taken = {row.stored.object_id for row in named} | {row.object_id for row in old if ids}
    free = (object_id for object_id in itertools.count(1) if object_id not in taken)
    for stored, _ in starts:
        ids[stored] = ids.get(stored) or next(free)
    return [_Placed(stored._replace(object_id=ids[stored]), row) for stored, row in starts]


def _refuse_conflicts(placed: Iterable[_Placed]) -> None:
    """On one frame an object has at most one mask, box or absence, and an absent one has no point on it."""
    firsts: dict[tuple[int, int], _Placed] = {}
    labels: dict[int, _Placed] = {}
    for row in sorted(placed, key=lambda row: row.stored.x is not None):
        stored = row.stored
        if stored.object_id is None or stored.inside is False:
            continue
        first = firsts.setdefault((stored.frame, stored.object_id), row)
        if first.stored.absent if stored.inside else first.stored[4:] != stored[4:]:
            raise _error(
                row.given,
                f"object {stored.object_id} already has a prompt on frame {stored.frame} "
                f"({files.public(first.given.origin)}); give each object its own id",
            )
        if stored.score is not None or not stored.label:
            continue  # A tracker may change its mind about a label.
        if (other := labels.setdefault(stored.object_id, row)).stored.label != stored.label:
            raise _error(
                row.given,
                f"object {stored.object_id} is {stored.label!r} here, but {other.stored.label!r} in "
                f"{files.public(other.given.origin)}; give each object its own id",
            )


def _commonest_labels(rows: list[StoredPrompt]) -> dict[int, str]:
    counts = Counter((row.object_id, row.label) for row in rows if row.object_id and row.label)
    return dict(sorted(counts, key=lambda pair: (counts[pair], pair)))


def merged(old: list[StoredPrompt], new: list[StoredPrompt]) -> list[StoredPrompt]:
    """A new mask, box or absence replaces what an object had on that frame. Points add to a box or points."""
    replaced = {(row.frame, row.object_id) for row in new if row.object_id and row.x is None}
    touched = {(row.frame, row.object_id) for row in new if row.object_id}
    labels = _commonest_labels(old) | _commonest_labels(new)
    kept = (
        row
        for row in old
        if (row.frame, row.object_id) not in (touched if row.rle or row.absent else replaced)
    )
    rows = (row._replace(label=labels.get(row.object_id)) if row.object_id else row for row in (*kept, *new))
    return list({row._replace(score=None): row for row in rows}.values())
