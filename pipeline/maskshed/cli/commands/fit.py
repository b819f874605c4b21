import sys
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

import typer

from maskshed.errors import usage_errors
from maskshed_stages.models.weights import require_extra


def command(
    inputs: Annotated[list[str], typer.Argument(help="Videos, folders of frames, or trees of either.")],
    truth: Annotated[str, typer.Option(metavar="FOLDER", help="True masks, as VIDEO/00000.png.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="PARAMETERS", help="The file to write.")],
    foreground: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The same with no ids, for fixed cameras' clips.")
    ] = None,
    stills: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Photographs, as images/NAME.jpg and masks/NAME.png."),
    ] = None,
    method: Annotated[
        Literal["fast", "accurate"], typer.Option(help="keyframe takes the parameters of accurate.")
    ] = "fast",
    hold_out: Annotated[
        Literal["0", "1", "2", "none"],
        typer.Option(help="Score, and do not fit, every third clip by name, from this position."),
    ] = "0",
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from random numbers, not the shipped parameters.")
    ] = False,
    parameters: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from these. Those of fast can start accurate.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Pretrained models, in place of the model hub.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds of rollouts and descent.")] = 12,
    scenes: Annotated[int, typer.Option(min=1, help="Scenes rolled out in a round.")] = 24,
    steps: Annotated[int, typer.Option(min=1, help="Steps of descent in a round.")] = 60,
    batch: Annotated[int, typer.Option(min=1, help="Samples in a step.")] = 16,
    rate: Annotated[float | None, typer.Option(min=0, help="The highest rate of descent.")] = None,
    memory_gb: Annotated[float, typer.Option(min=0.01, help="For the most recent samples.")] = 2,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    cpus: Annotated[int | None, typer.Option(min=1, help="For rollouts. All, by default.")] = None,
) -> None:
    """Fit the parameters of a method to your own labelled clips, for `segment --parameters`."""
    with usage_errors():
        require_extra("fitting", "fit", "torch", "onnx", "onnxscript")
    from maskshed.fitting.fit import Data, Schedule, Start, fit

    schedule = Schedule(rounds, scenes, steps, batch, memory_gb, seed, from_scratch, rate)
    fold = None if hold_out == "none" else int(hold_out)
    start = Start(method, parameters, weights)
    outcome = fit(
        Data(inputs, truth, foreground, stills),
        output,
        start,
        schedule,
        fold,
        cpus,
        lambda line: print(line, file=sys.stderr),
    )
    print(f"Wrote {output}")
    if outcome.held_out:
        columns = {"fitted": outcome.held_out, **({"before": outcome.before} if outcome.before else {})}
        width = max(len("held-out J&F"), *map(len, outcome.held_out))
        print(f"{'held-out J&F':<{width}}", *(f"{title:>8}" for title in columns))
        for name in outcome.held_out:
            print(f"{name:<{width}}", *(f"{column[name]:8.1f}" for column in columns.values()))
        print(f"{'mean':<{width}}", *(f"{fmean(column.values()):8.1f}" for column in columns.values()))
