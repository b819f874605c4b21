"""How a run scales with CPUs and videos, as ratios within one run of this script.

python benchmarks/scale.py CLIP.mp4 FIRST_MASK.png [long] [collection] [clips]
"""

import argparse
import shutil
import tempfile
import uuid
from pathlib import Path

from measure import Run, back_and_forth, run_segment


class Bench:
    def __init__(self, folder: Path, given: argparse.Namespace) -> None:
        self._folder, self._given = folder, given

    def long(self) -> None:
        self._speed_up("one long video", self._video(200), self._video(2200))

    def collection(self) -> None:
        self._speed_up("videos of 100 frames", self._copies(100, 2), self._copies(100, 22))

    def clips(self) -> None:
        few, many = (self._segment(self._copies(25, count)) for count in (4, self._given.clips))
        short, long = (self._segment(self._video(frames)) for frames in (200, 1700))
        ratio = _cpu_s_a_frame(few, many) / _cpu_s_a_frame(short, long)
        print(
            f"{self._given.clips:,} one-second clips cost {ratio:.2f} times as much a frame as one long video"
        )
        driver_ms = 1000 * (many.driver_s - few.driver_s) / (self._given.clips - 4)
        print(f"the driver spends {driver_ms:.1f} ms of CPU a clip")

    def warm_up(self) -> None:
        self._segment(self._video(60))

    def _speed_up(self, name: str, small: Path, large: Path) -> None:
        """Taking the small run's time from the large one's cancels start-up."""
        rates = []
        for cpus in 1, 2:
            first, second = (self._segment(inputs, cpus) for inputs in (small, large))
            rates.append((second.frames - first.frames) / (second.usage.wall_s - first.usage.wall_s))
        print(f"{name}: {rates[0]:.0f} frames/s on one CPU, {rates[1]:.0f} on two: {rates[1] / rates[0]:.2f}")

    def _segment(self, inputs: Path, cpus: int = 2) -> Run:
        return run_segment(cpus, inputs=inputs, store=self._store(), mask=self._given.mask)

    def _store(self) -> Path:
        return self._folder / uuid.uuid4().hex

    def _video(self, frames: int) -> Path:
        path = self._folder / f"{frames}.mp4"
        return path if path.exists() else back_and_forth(self._given.clip, path, frames)

    def _copies(self, frames: int, count: int) -> Path:
        folder = self._folder / f"{count}-of-{frames}"
        folder.mkdir()
        for number in range(count):
            shutil.copy(self._video(frames), folder / f"{number}.mp4")
        return folder


def _cpu_s_a_frame(small: Run, large: Run) -> float:
    return (large.usage.cpu_s - small.usage.cpu_s) / (large.frames - small.frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("mask", type=Path)
    parser.add_argument("parts", nargs="*", default=["long", "collection", "clips"])
    parser.add_argument("--clips", type=int, default=1000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), given)
        for part in "warm_up", *given.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
