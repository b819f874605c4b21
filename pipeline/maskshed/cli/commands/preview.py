from pathlib import Path
from typing import Annotated

import typer

from maskshed.errors import UsageError, VideoError


def command(
    video: Annotated[str, typer.Argument(metavar="VIDEO", help="A video, or a folder of frames.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PICTURE", help="A .png or .jpg to write.")
    ],
    at: Annotated[
        str, typer.Option(metavar="T", help="A frame number (300) or a time (12.5s, 12:00).")
    ] = "0",
    box: Annotated[
        list[str] | None, typer.Option(metavar="X0,Y0,X1,Y1", help="A box around an object. Repeat it.")
    ] = None,
    point: Annotated[
        list[str] | None,
        typer.Option(metavar="X,Y", help="A point on an object; X,Y,not says not this. Repeat it."),
    ] = None,
    mask: Annotated[str | None, typer.Option(metavar="FILE", help="An image of the objects' masks.")] = None,
    box_format: Annotated[
        str, typer.Option(metavar="NAME", help="xyxy, coco, yolo or megadetector.")
    ] = "xyxy",
    method: Annotated[str | None, typer.Option(metavar="NAME", help="As for segment.")] = None,
    parameters: Annotated[str | None, typer.Option(metavar="FILE", help="As for segment.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="FOLDER", help="As for segment.")] = None,
) -> None:
    """Draw a frame with a coordinate grid, and the masks that boxes or points would give."""
    from maskshed.api.preview import preview
    from maskshed.exports.still import check_replaceable, save_picture
    from maskshed.io import files
    from maskshed.prompts.prompt_set import direct_prompts
    from maskshed.store.guard import Guard
    from maskshed.video.moments import parse_moment
    from maskshed.video.opening import index_video
    from maskshed_stages.core.method import DEFAULT_METHOD, build_method

    if output.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise UsageError(f"{output}: name a .png or .jpg file")
    Guard(inputs=[video, mask, parameters]).check(output)
    check_replaceable(output)
    given, moment = direct_prompts(mask, box or (), point or (), box_format=box_format), parse_moment(at)
    try:
        named = {"parameters": parameters, "weights": weights}
        chosen = build_method(method or DEFAULT_METHOD, {name: path for name, path in named.items() if path})
        indexed = index_video(video)
        number = indexed.frame_at(moment)
        shown = preview(indexed, number, given, chosen)
    except (ValueError, VideoError) as error:
        raise UsageError(str(error)) from None
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        save_picture(shown.picture(), output)
    except OSError as error:
        raise UsageError(f"{output}: {files.cause(error)}") from None
    print(
        f"{output}: frame {number} of {indexed.frames}, at {indexed.times_s[number]:.2f}s, "
        f"{indexed.width} x {indexed.height}"
    )
    for object_id, patch in shown.patches.items():
        print(f"object {object_id}: {patch.mask.sum():,} pixels")
