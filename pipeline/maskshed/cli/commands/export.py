import sys
from typing import Annotated

import typer

from maskshed.cli.meter import meter


def command(
    store: Annotated[str, typer.Argument(help="The store's folder or URL.")],
    format: Annotated[str, typer.Option(help="davis, coco, ytvis, mots, overlay or cutout.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")],
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Only these rows of masks, such as \"label = 'dog'\".")
    ] = None,
    frames: Annotated[
        bool, typer.Option("--frames", help="coco, ytvis: save the frames too, as JPEG.")
    ] = False,
    prores: Annotated[
        bool, typer.Option("--prores", help="cutout: ProRes 4444 with sound, not PNGs.")
    ] = False,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Write over files of the same name, but for sources, prompts and stores."
        ),
    ] = False,
) -> None:
    """Write masks for other tools, or as videos to watch and edit."""
    from maskshed.exports import export

    with meter("frames") as progress:
        result = export(
            store,
            output,
            format,
            where=where,
            frames=frames,
            prores=prores,
            overwrite=overwrite,
            progress=progress,
        )
    for video_id, cause in result.failures.items():
        print(f"{video_id} was not exported: {cause}", file=sys.stderr)
    print(f"Exported to {output}. Videos: {result.videos:,}. Frames: {result.frames:,}.")
    if result.failures:
        raise typer.Exit(1)
