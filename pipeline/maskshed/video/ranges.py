"""The range that each row of a manifest gives, under whatever names its columns have."""

import difflib
import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from maskshed.errors import UsageError
from maskshed.io.tables import Table
from maskshed.video.moments import parse_moment

_SIDES = {"start": "start|begin|from|onset", "end": "end|stop|to|until"}
_UNITS = {
    "frame": "f|frames?(?:idx|index|no|num|number)?|idx|index",
    "s": "t|times?|ts|timestamp|(?:time)?(?:s|secs?|seconds?)",
    "ms": "(?:time)?(?:ms|msec|millis|milliseconds)",
}
_ANY_UNIT = "|".join(_UNITS.values())
_UNCLEAR = re.compile(
    rf"(?:clip|segment|trim|cut)?(?:(?:{_ANY_UNIT})?(?:first|last|offset|finish|range|interval|span)(?:{_ANY_UNIT})?"
    r"|(?:in|out)(?:point|frame|time)?|(?:frame|time|t)(?:in|out|min|max|0|1)"
    r"|(?:start|end|stop)(?:min|mins|minutes?|tc|timecode|pts|us))"
)
"""Names that mean a range, but do not say in what unit, or whether its end belongs to it."""
_LENGTH = re.compile(
    rf"(?:clip|segment)?(?:duration|dur|length|len)(?:{_ANY_UNIT})?|(?:n|num)?frames|framecount"
)
"""Beside a start with no end, these give the range. Alone, they describe the file."""
_USUAL = ("start_frame", "end_frame", "start_time", "end_time")
_NUMBER = r"^(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?$"


def read_range(table: Table) -> tuple[dict[str, pa.ChunkedArray], list[str]]:
    """`start` and `end` as text for `parse_moment`, and the columns that they came from."""
    units = {side: _columns(table, words) for side, words in _SIDES.items()}
    known = [name for columns in units.values() for name in columns]
    for name in sorted(table.columns.keys() - known):
        plain = name.replace("_", "")
        means_range = _UNCLEAR.fullmatch(plain) or (
            units["start"] and not units["end"] and _LENGTH.fullmatch(plain)
        )
        misspelt = difflib.get_close_matches(name, _USUAL, cutoff=0.85)
        if (means_range or misspelt) and table.columns[name].null_count < len(table.rows):
            raise table.error(
                f"the column {name} seems to give a range; give that as start_frame and end_frame (which is "
                "exclusive), or as start_time and end_time in seconds, or else rename the column"
            )
    return {side: _merged(table, columns) for side, columns in units.items()}, known


def _columns(table: Table, words: str) -> dict[str, str | None]:
    """The unit of each column that gives one side of the range. None leaves the unit to each cell."""
    side = f"(?:clip|segment|trim|cut)?(?:{words})"
    forms: dict[str | None, str] = {None: side}
    forms.update({unit: f"{side}(?:{names})|(?:{names}){side}" for unit, names in _UNITS.items()})
    return {
        name: unit
        for name in table.columns
        for unit, form in forms.items()
        if re.fullmatch(form, name.replace("_", ""))
    }


def _merged(table: Table, units: dict[str, str | None]) -> pa.ChunkedArray:
    """A row may fill any one of the columns."""
    merged = table.text(None)
    for name, unit in units.items():
        column = _moments(table, name, unit)
        table.refuse(pc.and_(merged.is_valid(), column.is_valid()), f"give only one of {', '.join(units)}")
        merged = pc.coalesce(merged, column)
    return merged


def _moments(table: Table, name: str, unit: str | None) -> pa.ChunkedArray:
    column = table.optional_text(name)
    if unit == "frame":
        frames = pa.chunked_array([pa.array(table.counts(name), from_pandas=True)])
        return frames.cast(pa.int64()).cast(pa.string())
    if unit:
        bare = pc.match_substring_regex(column, _NUMBER)
        numbers = replace(table, columns={name: pc.if_else(bare, column, None)}).numbers(name)
        seconds = [f"{number / (1000 if unit == 'ms' else 1):f}s" for number in numbers.tolist()]
        column = pc.if_else(bare, pa.array(seconds, pa.string()), column)
    for text in column.drop_null().unique().to_pylist():
        try:
            parse_moment(text)
        except UsageError as error:
            table.refuse(pc.equal(column, text), f"{name} {error}")
    return column
