"""What each thing that users call costs, on generated clips, beside a floor for the same job.

    python benchmarks/matrix.py SCRATCH [ROW ...] [--api] [--height 1080] [--objects 20]

It uses the cores that it is allowed, so pin it with taskset. docs/speed.md has the method and the figures.
"""

import argparse
import functools
import os
import shlex
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from generated import CYCLE, FPS, Clip
from measure import Run, Usage, run_alone, run_python, run_segment, yardstick_s

import maskshed
from maskshed.exports.movie import H264
from maskshed.video.opening import index_video

FLOORS = str(Path(__file__).with_name("floors.py"))
CPUS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Segmenting:
    """A frame's cost is the difference between two lengths, which cancels start-up."""

    height: int = 480
    objects: int = 1
    prompt: str = "first"
    method: str = "fast"
    folder: bool = False
    lengths: tuple[int, int] = 100, 1100


SEGMENTING = {
    "480p": Segmenting(),
    "240p": Segmenting(height=240),
    "1080p": Segmenting(height=1080, lengths=(100, 500)),
    "4k": Segmenting(height=2160, lengths=(100, 300)),
    "5-objects": Segmenting(objects=5),
    "20-objects": Segmenting(objects=20, lengths=(100, 300)),
    "folder": Segmenting(folder=True),
    "box": Segmenting(prompt="box"),
    "last-frame": Segmenting(prompt="last"),
    "no-prompt": Segmenting(prompt="none", lengths=(100, 500)),
    "accurate": Segmenting(method="accurate", lengths=(100, 500)),
    "keyframe": Segmenting(method="keyframe", lengths=(100, 400)),
    "region-crf": Segmenting(method="region-crf", lengths=(100, 300)),
    "pixel-map": Segmenting(method="pixel-map", lengths=(100, 300)),
    "pixel-crf": Segmenting(method="pixel-crf", lengths=(10, 30)),
    "10-minutes": Segmenting(lengths=(60 * FPS, 600 * FPS)),
}


@dataclass(frozen=True)
class Reading:
    """Start-up is included, on both sides. It is run on a store, and on one of ten times the size."""

    command: str
    call: str
    floor: str
    frames: int = CYCLE
    copies: int | None = None
    """With this, the store grows by videos and not by frames."""


def _export(name: str, floor: str, option: str = "", **size: int) -> Reading:
    flag, keyword = (f"--{option}", f"{option}=True") if option else ("", "")
    return Reading(
        f"export {{store}} --format {name} -o {{output}} {flag}",
        f"maskshed.export('{{store}}', '{{output}}', '{name}', {keyword})",
        floor,
        **size,
    )


DECODE = "decode {video}"
RECODE = " ".join([DECODE, "{output}", *(f"{name}={value}" for name, value in H264.options.items())])
AREAS = "SELECT video_id, avg(area) FROM masks GROUP BY ALL"
ALL_ROWS = "sql {store} {output} 'FROM masks'"
READING = {
    "overlay": _export("overlay", RECODE),
    "cutout": _export("cutout", DECODE),
    "prores": _export("cutout", DECODE, "prores"),
    "coco-frames": _export("coco", DECODE, "frames"),
    "davis": _export("davis", "images {truth} {output}", frames=4 * CYCLE),
    "coco": _export("coco", ALL_ROWS, frames=1000, copies=10),
    "ytvis": _export("ytvis", ALL_ROWS, frames=1000, copies=10),
    "mots": _export("mots", ALL_ROWS, frames=1000, copies=200),
    "query": Reading(
        f"query {{store}} '{AREAS}' -o {{output}}.csv",
        f"maskshed.open('{{store}}').sql('{AREAS}')",
        f"sql {{store}} {{output}} '{AREAS}'",
        frames=1000,
        copies=200,
    ),
    "evaluate": Reading(
        "evaluate {store} --truth {truth}",
        "maskshed.evaluate('{store}', '{truth}')",
        "images {truth}",
        frames=2 * CYCLE,
    ),
    "report": Reading(
        "report {store} -o {output}",
        "import maskshed.report; maskshed.report.write_report('{store}', '{output}')",
        RECODE,
    ),
}


class Matrix:
    def __init__(self, given: argparse.Namespace, outputs: Path) -> None:
        self._given, self._outputs = given, outputs
        self._clip = Clip(given.scratch.absolute())
        self._usual_s = 0.0

    def segment(self, name: str) -> None:
        row = SEGMENTING[name]
        self._warm_up(row.method)
        short, long = (self._segment(row, frames) for frames in row.lengths)
        yardstick = yardstick_s(replace(self._clip, height=row.height, objects=row.objects).video)
        frames = row.lengths[1] - row.lengths[0]
        cpu_s = (long.usage.cpu_s - short.usage.cpu_s) / frames
        pace = self._pace(name, cpu_s, (long.usage.wall_s - short.usage.wall_s) / frames)
        print(f"{pace}; {cpu_s / yardstick:.2f} yardsticks of {1e3 * yardstick:.1f} ms")
        for run in short, long:
            stages = ", ".join(
                f"{stage} {1e3 * took / run.frames:.1f}" for stage, took in run.stages_s.items()
            )
            print(f"{run.frames:20,} frames: {_whole(run.usage)}; ms a frame: {stages}")

    def read(self, name: str) -> None:
        row, given = READING[name], self._given
        small = replace(self._clip, frames=row.frames, height=given.height, objects=given.objects)
        if row.copies:
            clips = [replace(small, copies=n * row.copies // given.objects or 1) for n in (1, 10)]
        else:
            clips = [small, replace(small, frames=10 * row.frames)]
        for clip in clips:
            job = (
                ["-c", f"import maskshed; {row.call}"]
                if given.api
                else ["-m", "maskshed", *shlex.split(row.command)]
            )
            ours, floor = (self._read(words, clip) for words in (job, [FLOORS, *shlex.split(row.floor)]))
            _compare(name, f"{clip.frames * clip.objects * clip.copies:,} rows", ours, floor)

    def startup(self) -> None:
        """A 2-second clip, from command to exit. It needs no Ray, and may cost 5 times the floor."""
        video, mask = str(self._clip.video), str(self._clip.mask(0))
        for _ in range(2):  # The first run may compile.
            store = str(self._output())
            job = ["-m", "maskshed", "segment", video, "--mask", mask, "-o", store]
            if self._given.api:
                job = ["-c", f"import maskshed; maskshed.segment({video!r}, {store!r}, mask={mask!r})"]
            ours = run_alone(job)
        _compare("2-seconds", "50 frames", ours, run_alone([FLOORS, "imports"]))

    def tracker(self) -> None:
        for objects in 1, 5, 20:
            clip, tracker = replace(self._clip, objects=objects), maskshed.Tracker()
            frames = list(index_video(clip.video).read())
            for number, frame in enumerate(frames):
                tracker.step(frame, None if number else clip.mask(0))
            cpu, wall = time.process_time(), time.monotonic()
            for frame in frames * 2:
                tracker.step(frame)
            cpu_s, wall_s = time.process_time() - cpu, time.monotonic() - wall
            print(self._pace(f"tracker, {objects}", cpu_s / (2 * CYCLE), wall_s / (2 * CYCLE)))

    def fit(self) -> None:
        """One round, and three: the difference is what a longer fit is made of."""
        clip = replace(self._clip, objects=5)
        job = [
            "-m",
            "maskshed",
            "fit",
            str(clip.videos()),
            "--truth",
            str(clip.truth()),
            "--hold-out",
            "none",
        ]
        job += ["--scenes", "4", "--steps", "10", "-o", f"{self._output()}.zip", "--rounds"]
        self._warm_up("fast")
        one, three = (run_python([*job, rounds], CPUS, True) for rounds in "13")
        print(f"{'fit':12}one round of 4 scenes and 10 steps: {_whole(one)}; three: {_whole(three)}")

    def _segment(self, row: Segmenting, frames: int) -> Run:
        whole_cycles = -(-frames // CYCLE) * CYCLE
        clip = replace(self._clip, frames=whole_cycles, height=row.height, objects=row.objects)
        prompts: dict[str, dict[str, Any]] = {
            "first": {"mask": clip.mask(0)},
            "last": {"mask": clip.mask(frames - 1), "at": frames - 1},
            "box": {"box": clip.boxes()},
            "none": {},
        }
        inputs = clip.pictures() if row.folder else clip.video
        options = {"store": self._output(), "method": row.method, "end": frames, **prompts[row.prompt]}
        return run_segment(CPUS, memory=True, inputs=inputs, **options)

    def _read(self, words: list[str], clip: Clip) -> Usage:
        with tempfile.TemporaryDirectory(dir=self._outputs) as folder:
            places = {"store": clip.store(), "video": clip.video, "output": Path(folder, "output")}
            if any("{truth}" in word for word in words):
                places["truth"] = clip.truth()
            return run_alone([word.format(**places) for word in words])

    @functools.cache  # noqa: B019
    def _warm_up(self, method: str) -> None:
        """The first run may compile."""
        for prompt in "box", "last":
            self._segment(Segmenting(method=method, prompt=prompt), 12)

    def _pace(self, name: str, cpu_s: float, wall_s: float) -> str:
        if name == "480p":
            self._usual_s = cpu_s
        against = f"; {cpu_s / self._usual_s:.2f} times the row 480p" if self._usual_s else ""
        return f"{name:12}{1e3 * cpu_s:7.1f} ms of CPU a frame, {1e3 * wall_s:.1f} of wall{against}"

    def _output(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._outputs))


def _whole(usage: Usage) -> str:
    return f"{usage.cpu_s:.2f} s of CPU, {usage.wall_s:.2f} of wall, {usage.peak_bytes / 1e6:.0f} MB"


def _compare(name: str, size: str, ours: Usage, floor: Usage) -> None:
    ratio = ours.cpu_s / floor.cpu_s
    print(f"{name:12}{size:>15}: {_whole(ours)}; {ratio:.2f} times the floor's {_whole(floor)}")


def main() -> None:
    others = {"2-seconds": Matrix.startup, "tracker": Matrix.tracker, "fit": Matrix.fit}
    rows = [*SEGMENTING, *others, *READING]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scratch", type=Path, help="for the generated clips, which are kept")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"all, or some of: {' '.join(rows)}")
    parser.add_argument("--api", action="store_true", help="call Python in place of each command")
    parser.add_argument("--height", type=int, default=480, help="of the clip that the exports read")
    parser.add_argument("--objects", type=int, default=1, help="in that clip")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()}")
    with tempfile.TemporaryDirectory() as outputs:
        matrix = Matrix(given, Path(outputs))
        for name in given.rows or rows:
            if name in others:
                others[name](matrix)
            else:
                matrix.segment(name) if name in SEGMENTING else matrix.read(name)


if __name__ == "__main__":
    main()
