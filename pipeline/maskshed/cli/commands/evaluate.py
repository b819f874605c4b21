import dataclasses
import json
import sys
from typing import Annotated, Any

import typer

from maskshed.cli.meter import meter

NAMED_AT_MOST = 5


def command(
    store: Annotated[str, typer.Argument(help="The store's folder or URL.")],
    truth: Annotated[str, typer.Option(metavar="FOLDER", help="True masks, as VIDEO/00000.png.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, for each object too.")] = False,
) -> None:
    """Score a store against true masks: DAVIS's J and F, and the share of wrong pixels."""
    from maskshed.api.evaluation import evaluate

    with meter("clips") as progress:
        result = evaluate(store, truth, progress=progress)
    if as_json:
        return print(json.dumps(dataclasses.asdict(result), indent=2))
    width = max(len("video"), *(len(clip.video_id) for clip in result.clips))
    print(f"{'video':<{width}}      J      F    J&F  pixel error  frames")
    for clip in result.clips:
        notes = {"id": "", "merged": "  objects merged", "best": "  objects matched by overlap"}[
            clip.matching
        ]
        if clip.missing_frames:
            notes += f"  {clip.missing_frames} with no result, scored as empty"
        print(f"{clip.video_id:<{width}} {_figures(clip)} {clip.frames:7}{notes}")
    print(f"{'mean':<{width}} {_figures(result)}")
    if result.confidence_correlation is not None:
        print(f"Correlation of confidence with J: {result.confidence_correlation:.2f}")
    for name, why in list(result.unscored.items())[:NAMED_AT_MOST]:
        print(f"{name} is not scored: {why}", file=sys.stderr)
    if len(result.unscored) > NAMED_AT_MOST:
        print(
            f"{len(result.unscored) - NAMED_AT_MOST:,} more are not scored; --json lists them",
            file=sys.stderr,
        )


def _figures(score: Any) -> str:
    return f"{score.j:6.1f} {score.f:6.1f} {score.j_and_f:6.1f} {score.pixel_error:10.2f} %"
