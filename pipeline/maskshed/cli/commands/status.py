import dataclasses
import json
from datetime import timedelta
from typing import Annotated

import typer

LISTED_AT_MOST = 20


def command(
    store: Annotated[str, typer.Argument(help="The store's folder or URL.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
) -> None:
    """Show what is done, running and failed, also while a run goes on."""
    from maskshed.api.reader import Store
    from maskshed.store.layout import REDO_ADVICE

    now = Store(store).status()
    if as_json:
        return print(json.dumps(dataclasses.asdict(now), indent=2))
    print(f"Store    {now.location}")
    print(
        "Videos   " + ", ".join(f"{n:,} {state}" for state, n in now.videos.items() if n or state == "done")
    )
    speed = f", {now.frames / now.cpu_s:,.1f} frames a CPU second" if now.cpu_s else ""
    print(f"Stored   {now.frames:,} frames, {now.objects:,} objects, {now.masks:,} masks{speed}")
    if run := now.run:
        total = "" if run.videos_total is None else f" of {run.videos_total:,}"
        print(f"Run      process {run.pid} on {run.host}, for {timedelta(seconds=round(run.elapsed_s))}")
        print(f"Finished {run.videos_finished:,}{total} videos, at {run.frames_per_s:,.1f} frames a second")
        _list([f"running  {name}: {done:,} of {all_:,} frames" for name, (done, all_) in run.running.items()])
    elif now.unfinished:
        print(
            f"Stopped  {now.unfinished:,} unfinished; the same segment command goes on from their checkpoints"
        )
    if now.damage:
        _list([f"Damage   {name} {damage}" for name, damage in now.damage.items()])
        print(f"         {REDO_ADVICE}")
    _list([f"{problem.status:<8} {problem.video_id}: {problem.error}" for problem in now.problems])


def _list(lines: list[str]) -> None:
    for line in lines[:LISTED_AT_MOST]:
        print(line)
    if len(lines) > LISTED_AT_MOST:
        print(f"         and {len(lines) - LISTED_AT_MOST:,} more; --json lists them all")
