from typing import Annotated

import typer

from maskshed.cli.meter import meter


def command(
    store: Annotated[str, typer.Argument(help="The store's folder or URL.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR", help="A new folder, or a report's.")
    ],
    overlays: Annotated[
        int, typer.Option(metavar="N", help="The N least confident videos can be played.")
    ] = 20,
    thumbnails: Annotated[int, typer.Option(metavar="N", help="The N least confident get a picture.")] = 200,
    video: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="This video can be played too. Repeat it.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Write into a folder that holds something else.")
    ] = False,
) -> None:
    """Write HTML pages for reviewing results in a browser, with no server."""
    from maskshed.report import write_report

    with meter("pictures and overlays") as progress:
        report = write_report(
            store,
            output,
            overlays=overlays,
            thumbnails=thumbnails,
            videos=video or (),
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Videos: {report.videos:,}. With an overlay: {report.overlays:,}.")
    print(f"Open {report.index.absolute().as_uri()}")
