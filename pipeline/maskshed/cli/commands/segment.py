from pathlib import Path
from typing import Annotated, Any

import typer

WHICH = "Which objects (with none of these, all that move)"
DISCOVERY = "Discovery"
METHOD = "Method"
RUN = "Where and how to run"


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def command(
    store: Annotated[
        str, typer.Option("--output", "-o", metavar="STORE", help="A folder or URL for the tables.")
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT", help="Videos, folders of frames, trees of either, globs or URLs."),
    ] = None,
    manifest: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Lists the inputs: source, and video_id, start, end.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="T", help="The first frame, as a number (300) or a time (12.5s, 12:00)."),
    ] = None,
    end: Annotated[str | None, typer.Option(metavar="T", help="Stop before this frame or time.")] = None,
    one_shot: Annotated[bool, typer.Option("--one-shot", help="Follow objects across cuts.")] = False,
    prompts: Annotated[
        str | None,
        _option(WHICH, "FOLDER|TABLE", "Masks as VIDEO/00000.png, or a table of masks, boxes and points."),
    ] = None,
    mask: Annotated[str | None, _option(WHICH, "FILE", "An image of the objects' masks.")] = None,
    box: Annotated[
        list[str] | None,
        _option(WHICH, "X0,Y0,X1,Y1", "A box around an object. Repeat it; a leading 2: names object 2."),
    ] = None,
    point: Annotated[
        list[str] | None,
        _option(
            WHICH, "X,Y", "A point on an object; X,Y,not says not this. Repeat it; 2:X,Y names object 2."
        ),
    ] = None,
    at: Annotated[
        str | None, _option(WHICH, "T", "The frame of --mask, --box and --point; else the first.")
    ] = None,
    box_format: Annotated[
        str, _option(WHICH, "NAME", "xyxy (the default), coco, yolo or megadetector.")
    ] = "xyxy",
    min_score: Annotated[
        float | None, _option(WHICH, "SCORE", "Leave out detections that score less.")
    ] = None,
    discover: Annotated[
        bool, _option(DISCOVERY, None, "Find objects beside the prompted ones.", "--discover")
    ] = False,
    ignore: Annotated[
        list[str] | None, _option(DISCOVERY, "BOX|FILE", "Find nothing in this box or mask. Repeat it.")
    ] = None,
    min_area: Annotated[int | None, _option(DISCOVERY, "PIXELS", "Find nothing smaller.")] = None,
    method: Annotated[
        str | None,
        _option(
            METHOD, "NAME", "fast (the default), accurate, keyframe, region-crf, pixel-crf or pixel-map."
        ),
    ] = None,
    parameters: Annotated[str | None, _option(METHOD, "FILE", "What `maskshed fit` wrote.")] = None,
    weights: Annotated[
        str | None, _option(METHOD, "FOLDER", "Pretrained models, in place of the model hub.")
    ] = None,
    budget: Annotated[
        float | None,
        _option(METHOD, "SHARE", "The share of frames on which keyframe may run SAM; else 0.25."),
    ] = None,
    layers: Annotated[
        int | None, _option(METHOD, "N", "How many layers pixel-map splits a frame into.")
    ] = None,
    settings: Annotated[Path | None, _option(METHOD, "FILE", "The method's settings, as TOML.")] = None,
    assignments: Annotated[
        list[str] | None, _option(METHOD, "NAME=VALUE", "One setting. Repeat it.", "--set")
    ] = None,
    add: Annotated[
        bool, _option(RUN, None, "Add these prompts to stored videos, keeping their settings.", "--add")
    ] = False,
    overwrite: Annotated[
        bool,
        _option(
            RUN,
            None,
            "Redo videos whose settings, prompts or bytes have changed. Corrections stay.",
            "--overwrite",
        ),
    ] = False,
    afresh: Annotated[
        bool, _option(RUN, None, "As --overwrite, and drop the corrections that --add made.", "--afresh")
    ] = False,
    cpus: Annotated[int | None, _option(RUN, "N", "How many CPUs to use; else all.")] = None,
    address: Annotated[str | None, _option(RUN, "RAY_ADDRESS", "A Ray cluster to run on.")] = None,
) -> None:
    """Segment videos into a store. Give the same command again to resume."""
    from maskshed.api.segmenting import segment
    from maskshed.cli.progress import RunDisplay
    from maskshed.io.settings import read_settings

    chosen = read_settings(settings, assignments or ())
    chosen |= {name: value for name, value in (("layers", layers), ("budget", budget)) if value is not None}
    with RunDisplay(store) as display:
        segment(
            inputs,
            store,
            manifest=manifest,
            method=method,
            settings=chosen,
            parameters=parameters,
            weights=weights,
            start=start,
            end=end,
            prompts=prompts,
            mask=mask,
            box=box,
            point=point,
            at=at,
            box_format=box_format,
            min_score=min_score,
            discover=discover,
            ignore=ignore,
            min_area=min_area,
            one_shot=one_shot,
            add=add,
            overwrite=overwrite,
            afresh=afresh,
            cpus=cpus,
            address=address,
            on_progress=display.show,
        )
    if display.progress and display.progress.videos["failed"]:
        raise typer.Exit(1)
