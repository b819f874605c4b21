"""A method's cost in yardsticks: the CPU time of all processes for each extra frame, on real Ray.

    python benchmarks/cost.py CLIP.mp4 [--mask FIRST.png | --box X0,Y0,X1,Y1] [--method NAME]

The clip is played back and forth to make a short and a long video, and the difference cancels start-up.
"""

import argparse
import tempfile
from pathlib import Path

import av
from measure import back_and_forth, run_segment, yardstick_s
from PIL import Image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--method", default="fast")
    parser.add_argument("--mask", type=Path, help="the first frame's; with no prompt, objects are discovered")
    parser.add_argument("--box", help="in pixels of the scaled frame")
    parser.add_argument("--height", type=int, help="scale the clip and the mask to this")
    parser.add_argument("--frames", type=int, nargs=2, default=(200, 1200), metavar=("SHORT", "LONG"))
    parser.add_argument("--cpus", type=int, default=2)
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder, runs = Path(scratch), []
        videos = [back_and_forth(given.clip, folder / f"{n}.mp4", n, given.height) for n in given.frames]
        options = {"method": given.method, "box": given.box}
        if given.mask:
            with av.open(videos[0]) as container:
                size = next(container.decode(video=0)).to_image().size
            options["mask"] = folder / "mask.png"
            Image.open(given.mask).resize(size, Image.Resampling.NEAREST).save(options["mask"])
        yardstick = yardstick_s(videos[0])
        # The first run may compile, and is not counted.
        for number, video in enumerate([videos[0], *videos]):
            runs.append(run_segment(given.cpus, inputs=video, store=folder / f"store-{number}", **options))
        yardstick = (yardstick + yardstick_s(videos[0])) / 2

    _, short, long = runs
    frames = long.frames - short.frames
    total = (long.usage.cpu_s - short.usage.cpu_s) / frames
    stages = {name: (took - short.stages_s.get(name, 0)) / frames for name, took in long.stages_s.items()}
    stages["Ray and the rest"] = total - sum(stages.values())
    print(f"{given.method}, {given.cpus} CPUs; a yardstick is {1000 * yardstick:.2f} ms")
    print(f"{'':18}{'ms a frame':>12}{'yardsticks':>12}")
    for name, seconds in (stages | {"all processes": total}).items():
        print(f"{name:18}{1000 * seconds:12.2f}{seconds / yardstick:12.2f}")
    print(f"the actor's share: {(long.usage.actors_s - short.usage.actors_s) / frames / total:.0%}")
    print(f"frames a second: {frames / (long.usage.wall_s - short.usage.wall_s):.0f}")


if __name__ == "__main__":
    main()
