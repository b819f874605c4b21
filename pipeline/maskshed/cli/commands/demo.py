import shlex
import sys
from typing import Annotated

import typer

ROWS = """
    SELECT frame, round(time_s, 2) AS time_s, object_id, area, x0, y0, x1, y1,
        round(confidence, 2) AS confidence, left(rle, 12) || '...' AS rle
    FROM masks WHERE frame % 24 = 12 ORDER BY frame, object_id
"""


def command(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR", help="Where the clip and the results go.")
    ] = "maskshed-demo",
) -> None:
    """Compose a short clip, segment it, and score the result. Nothing is downloaded."""
    from maskshed.demo import run_demo
    from maskshed.store.answers import answer

    print("Composing a clip, and following its two objects from their first masks.", file=sys.stderr)
    demo = run_demo(output)
    print(f"J&F {demo.score.j_and_f:.1f} against the true masks (J {demo.score.j:.1f}, F {demo.score.f:.1f})")
    answer(demo.store, ROWS)
    print(f"Watch: {demo.overlay}")
    print(f'Ask:   maskshed query {shlex.quote(f"{output}/store")} "FROM tracks"')
