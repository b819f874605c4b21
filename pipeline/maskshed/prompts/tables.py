"""A table of prompts for a whole collection, checked a column at a time, as it may have millions of rows."""

import difflib
import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maskshed.io import files
from maskshed.io.tables import Table, read_table
from maskshed.prompts.geometry import box_faults, point_fault
from maskshed.prompts.rows import Given, PromptSet, Row
from maskshed.video.moments import Moment
from maskshed.video.sources import Source, short_name
from maskshed_stages.core.records import Array, Point

_VIDEO = ("video", "video_id")
_OBJECT = ("object", "object_id", "track_id")
_LABEL = ("label", "class", "category")
_SCORE = ("score", "confidence", "conf")
_INSIDE = ("inside", "positive")
_LISTS = ("bbox", "box")
_CORNERS = (("x0", "y0", "x1", "y1"), ("x1", "y1", "x2", "y2"), ("xmin", "ymin", "xmax", "ymax"))
_SIZED = tuple(
    (*place, *size)
    for place in (("x", "y"), ("x0", "y0"), ("cx", "cy"), ("x_center", "y_center"))
    for size in (("w", "h"), ("width", "height"))
)
_COLUMNS = ("video", "frame", "time_s", "mask", "absent", "object", "label", "score", "inside", "x0", "x")


@dataclass(frozen=True)
class _VideoRows:
    uri: str
    box_format: str
    rows: pa.Table

    def __iter__(self) -> Iterator[Row]:
        folder, name = files.parent(self.uri), files.public(self.uri)
        for batch in self.rows.to_batches(10_000):
            for row in batch.to_pylist():
                box = None if row["a"] is None else (row["a"], row["b"], row["c"], row["d"])
                yield Row(
                    origin=f"{name}, row {row['row']}",
                    at=Moment(seconds=row["time_s"]) if row["frame"] is None else Moment(frame=row["frame"]),
                    object_id=row["object"],
                    mask=row["mask"] and files.child(folder, row["mask"].replace("\\", os.sep)),
                    box=box,
                    box_format=self.box_format,
                    point=None if row["x"] is None else Point(row["x"], row["y"], row["inside"]),
                    absent=row["absent"],
                    label=row["label"],
                    score=row["score"],
                    detection=box is not None and row["object"] is None,
                )


class PromptTable(PromptSet):
    def __init__(self, location: files.Location, box_format: str, min_score: float | None) -> None:
        table = read_table(location, _COLUMNS + _VIDEO)
        table.refuse_misspelt(_COLUMNS, _VIDEO + _OBJECT)
        if not len(table.rows):
            raise table.error("the table has no rows")
        self._rows, self._box_format = _checked(table, box_format), box_format
        self._table = Table(table.uri, {}, table.rows)
        names = table.text(table.first_of(*_VIDEO))
        if table.first_of(*_VIDEO):
            table.refuse(names.is_null(), "the video is empty; repeat its name on each row")
        encoded = names.fill_null("").combine_chunks().dictionary_encode()
        codes = encoded.indices.to_numpy()
        self._names: list[str] = encoded.dictionary.to_pylist()
        self._first_rows = np.unique(codes, return_index=True)[1]
        self._codes: dict[str, list[int]] = {}
        for code, name in enumerate(self._names):
            self._codes.setdefault(_spelling(name), []).append(code)
        kept = np.arange(len(codes))
        if min_score is not None:
            kept = kept[~(table.numbers(table.require(*_SCORE)) < min_score)]
        self._order = kept[np.argsort(codes[kept], kind="stable")]
        self._starts = np.searchsorted(codes[self._order], np.arange(len(self._names) + 1))

    def check_videos(self, sources: Iterable[Source]) -> None:
        claims, known = np.zeros(len(self._names), int), list[str]()
        for source in sources:
            claims[self._codes_of(source)] += 1
            known.append(source.video_id)
        for code in np.flatnonzero(claims != 1)[:1]:
            name = self._names[code]
            if not name:
                raise self._table.error("there is no video column, but there are several videos")
            raise self._table.error(_why_unknown(name, known), int(self._first_rows[code]))

    def of(self, source: Source) -> Given | None:
        parts = [self._order[self._starts[code] : self._starts[code + 1]] for code in self._codes_of(source)]
        if not sum(map(len, parts)):
            return None
        return _VideoRows(self._table.uri, self._box_format, self._rows.take(np.sort(np.concatenate(parts))))

    def _codes_of(self, source: Source) -> list[int]:
        """A row names a video by its id, by that without the extension, or by its whole path."""
        names = dict.fromkeys(map(_spelling, (source.video_id, source.name, files.public(source.uri), "")))
        return [code for name in names for code in self._codes.get(name, ())]


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").replace("\\", "/").removeprefix("./")


def _why_unknown(name: str, known: list[str]) -> str:
    same = [video_id for video_id in known if short_name(video_id) == name]
    if len(same) > 1:
        return f"the video {name!r} could be {' or '.join(map(repr, same))}; give its extension"
    bare = short_name(os.path.basename(_spelling(name))).lower().lstrip("0")
    near = [v for v in known if short_name(os.path.basename(v)).lower().lstrip("0") == bare]
    near = near or difflib.get_close_matches(name, known[:10_000], 1)
    hint = f"; did you mean {near[0]!r}?" if near else f", which are named like {known[0]!r}"
    return f"the video {files.public(name)!r} is not among the inputs{hint}"


def _checked(table: Table, box_format: str) -> pa.Table:
    table.require("frame", "time_s")
    frame, time_s = table.counts("frame"), table.numbers("time_s")
    table.refuse(np.isnan(frame) & np.isnan(time_s), "give a frame or a time_s")
    table.refuse(time_s < 0, "is below 0", "time_s")
    box_columns, box = _boxes(table, box_format)
    x, y = (table.numbers(None if name in box_columns else name) for name in "xy")
    has_box, has_point = _whole(table, box, "box"), _whole(table, [x, y], "point")
    for wrong, cause in (*box_faults(box, box_format), point_fault(x, y)):
        table.refuse(wrong, cause)
    mask, absent = table.optional_text("mask"), table.flags("absent", default=False)
    kinds = np.sum([mask.is_valid().to_numpy(), has_box | has_point, absent], axis=0)
    table.refuse(kinds == 0, "give one of mask, x0,y0,x1,y1, x,y or absent")
    table.refuse(kinds > 1, "give only one of a mask, a box or point, and absent")
    object_column = table.first_of(*_OBJECT)
    object_id = table.counts(object_column)
    table.refuse(object_id == 0, "is the background; number objects from 1", object_column)
    table.refuse(has_box & has_point & np.isnan(object_id), "a box with a point needs an object")
    columns = {
        "row": table.rows,
        "frame": pa.array(frame, from_pandas=True).cast(pa.int64()),
        "time_s": time_s,
        "object": pa.array(object_id, from_pandas=True).cast(pa.int64()),
        "mask": mask.combine_chunks(),
        **dict(zip("abcdxy", (*box, x, y), strict=True)),
        "inside": table.flags(table.first_of(*_INSIDE), default=True),
        "absent": absent,
        "label": pc.replace_substring(
            table.optional_text(table.first_of(*_LABEL)), "\xa0", " "
        ).combine_chunks(),
        "score": table.numbers(table.first_of(*_SCORE)),
    }
    return pa.table({name: pa.array(column, from_pandas=True) for name, column in columns.items()})


def _boxes(table: Table, box_format: str) -> tuple[tuple[str, ...], list[Array]]:
    """The columns that hold boxes, and their four numbers."""
    if name := table.first_of(*_LISTS):
        return (name,), _listed_boxes(table, name)
    for names in _CORNERS + _SIZED:
        if set(names) <= table.columns.keys():
            if names in _SIZED and box_format == "xyxy":
                raise table.error(
                    f"for boxes as {','.join(names)} give --box-format coco, megadetector or yolo"
                )
            return names, [table.numbers(name) for name in names]
    if table.first_of(*_CORNERS[0]):
        raise table.error("a box needs the four columns x0, y0, x1 and y1")
    return (), [table.numbers(None)] * 4


def _listed_boxes(table: Table, name: str) -> list[Array]:
    column = table.columns[name]
    if not pa.types.is_nested(column.type):
        column = pc.split_pattern_regex(pc.utf8_trim(table.optional_text(name), "[]() "), r"[,\s]+")
    table.refuse(pc.not_equal(pc.list_value_length(column), 4), "is not four numbers", name)
    parts = (pc.list_element(column, position) for position in range(4))
    return [Table(table.uri, {name: part}, table.rows).numbers(name) for part in parts]


def _whole(table: Table, numbers: list[Array], what: str) -> Array:
    given = np.sum([~np.isnan(column) for column in numbers], axis=0)
    table.refuse((given > 0) & (given < len(numbers)), f"a number of the {what} is missing")
    return given > 0
