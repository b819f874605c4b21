from pathlib import Path
from typing import Annotated

import typer


def command(
    store: Annotated[str, typer.Argument(help="The store's folder or URL.")],
    sql: Annotated[str, typer.Argument(help="DuckDB SQL on masks, videos, shots, prompts and tracks.")],
    zones: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Named polygons, which add the view zone_visits.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .csv, .json, .jsonl or .parquet file.")
    ] = None,
    format: Annotated[
        str | None, typer.Option(help="table, csv, json, jsonl or parquet. The default follows --output.")
    ] = None,
) -> None:
    """Ask a store a question in SQL."""
    from maskshed.api.reader import Store
    from maskshed.store.answers import answer

    answer(Store(store), sql, zones, output, format)
