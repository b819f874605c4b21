"""python -m benchmarks.papers EXPERIMENT DATA"""

import argparse
from pathlib import Path

import cv2
from benchmarks.papers import khan_shah, thesis
from benchmarks.papers.trial import Trial
from threadpoolctl import threadpool_limits

from maskshed.errors import MaskshedError

EXPERIMENTS = {
    experiment.__name__.replace("_", "-"): experiment
    for experiment in (
        thesis.oversegmenters,
        thesis.terms,
        thesis.seed,
        thesis.pixels,
        thesis.coastguard,
        khan_shah.flower_garden,
        khan_shah.stop_and_start,
    )
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.papers",
        epilog="\n".join(f"{name:16}{experiment.__doc__}" for name, experiment in EXPERIMENTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("data", type=Path, help="the folder that docs/papers.md describes")
    parser.add_argument(
        "--parameters", type=Path, help="a folder of fold0.zip to fold2.zip, to score fast on DAVIS"
    )
    parser.add_argument(
        "--only", action="append", default=[], metavar="ROW", help="run this row; may be repeated"
    )
    parser.add_argument("--every", type=int, metavar="N", help="take every Nth DAVIS clip")
    parser.add_argument("--frames", type=int, metavar="N", help="take the first N frames of each DAVIS clip")
    parser.add_argument("--csv", type=Path, help="write each frame's scores here")
    given = parser.parse_args(arguments)
    cv2.setNumThreads(1)
    trial = Trial(given.data, given.parameters, given.only, given.every, given.frames)
    try:
        with threadpool_limits(1):
            result = EXPERIMENTS[given.experiment](trial)
    except (MaskshedError, ValueError) as error:
        parser.exit(2, f"{error}\n")
    print(result.table.rename_axis(None).to_string(float_format="{:.2f}".format))
    if given.csv:
        result.frames.to_csv(given.csv, index=False)


if __name__ == "__main__":
    main()
