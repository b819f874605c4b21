import dataclasses
import json
import sys
from typing import Annotated, Any

import typer

from maskshed.cli.meter import meter

NAMED_AT_MOST = 5
_MASK_COLUMNS = {
    "J": ("j", "{:.1f}"),
    "F": ("f", "{:.1f}"),
    "J&F": ("j_and_f", "{:.1f}"),
    "pixel error": ("pixel_error", "{:.2f} %"),
    "foreground F": ("foreground_f", "{:.1f}"),
    "frames": ("frames", "{}"),
}
_TRACK_COLUMNS = {
    "HOTA": ("hota", "{:.1f}"),
    "DetA": ("detection_accuracy", "{:.1f}"),
    "AssA": ("association_accuracy", "{:.1f}"),
    "IDF1": ("idf1", "{:.1f}"),
    "ghosts": ("ghosts", "{:.1f} %"),
    "true objects": ("true_objects", "{}"),
    "found": ("found_objects", "{}"),
}


def command(
    store: Annotated[str, typer.Argument(help="The store's folder or URL.")],
    truth: Annotated[
        str,
        typer.Option(metavar="PATH", help="A folder of VIDEO/00000.png or VIDEO.gt.txt, or one MOT gt.txt."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, for each object too.")] = False,
) -> None:
    """Score a store against true masks (J, F, the foreground's F-measure) or true tracks (HOTA, IDF1)."""
    from maskshed.api.evaluation import Evaluation, evaluate

    with meter("clips") as progress:
        result = evaluate(store, truth, progress=progress)
    if as_json:
        return print(json.dumps(dataclasses.asdict(result), indent=2))
    if isinstance(result, Evaluation):
        _print_table(result, _MASK_COLUMNS)
        if result.confidence_correlation is not None:
            print(f"Correlation of confidence with J: {result.confidence_correlation:.2f}")
    else:
        _print_table(result, _TRACK_COLUMNS)
    for name, why in list(result.unscored.items())[:NAMED_AT_MOST]:
        print(f"{name} is not scored: {why}", file=sys.stderr)
    if len(result.unscored) > NAMED_AT_MOST:
        print(
            f"{len(result.unscored) - NAMED_AT_MOST:,} more are not scored; --json lists them",
            file=sys.stderr,
        )


def _print_table(result: Any, columns: dict[str, tuple[str, str]]) -> None:
    def cells(score: Any) -> list[str]:
        values = ((getattr(score, name, None), form) for name, form in columns.values())
        return ["" if value is None else form.format(value) for value, form in values]

    rows = [
        ["video", *columns],
        *([clip.video_id, *cells(clip)] for clip in result.clips),
        ["mean", *cells(result)],
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for (name, *figures), notes in zip(rows, ["", *map(_notes, result.clips), ""], strict=True):
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), notes]).rstrip())


def _notes(clip: Any) -> str:
    matching = {"merged": "objects merged", "best": "objects matched by overlap"}.get(
        getattr(clip, "matching", "")
    )
    missing = clip.missing_frames and f"{clip.missing_frames} with no result, scored as empty"
    return "  ".join(filter(None, [matching, missing]))
