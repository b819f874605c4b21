"""What the benchmarks of speed share: the yardstick, clips of any length, and accounting on Linux."""

import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import cv2
import psutil

_SAMPLE_S = 0.05
_SAMPLES_A_SURVEY = 10
_RUN = """
import json, sys, time
import maskshed, psutil
from maskshed.cluster.start import connect
options, seen = json.loads(sys.argv[1]), []
segment = maskshed.segment
with connect(options["cpus"]):
    began = time.process_time()
    segment(**options, on_progress=seen.append)
    driver_s = time.process_time() - began
assert not seen[-1].videos["failed"]
print(json.dumps({"stages_s": seen[-1].clock, "frames": seen[-1].frames_done, "driver_s": driver_s}))
"""
# A child's peak memory starts at its parent's, so a small process stands between.
_ACCOUNT = """
import resource, subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print([time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss])
"""


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    """Of every process, ended ones too."""
    actors_s: float
    peak_bytes: int
    """The proportional set size of all processes, so that shared pages count once."""
    output: str


@dataclass(frozen=True)
class Run:
    usage: Usage
    frames: int
    driver_s: float
    stages_s: dict[str, float]


def yardstick_s(video: Path) -> float:
    """The CPU time to decode a frame and compute its DIS flow at full size, on one thread."""
    cv2.setNumThreads(0)
    flow, previous, frames = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST), None, 0
    began = time.process_time()
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for frame in container.decode(video=0):
            grey = frame.to_ndarray(format="gray", threads=1).copy()
            flow.calc(grey if previous is None else previous, grey, None)
            previous, frames = grey, frames + 1
    return (time.process_time() - began) / frames


def back_and_forth(source: Path, target: Path, frames: int, height: int | None = None) -> Path:
    """Write `source`, played forwards and backwards for this many frames, as H.264."""
    with av.open(source) as container:
        pictures = [
            frame for frame, _ in zip(container.decode(video=0), range(min(frames, 100)), strict=False)
        ]
    height = height or pictures[0].height
    width = round(pictures[0].width * height / pictures[0].height / 2) * 2
    cycle = [picture.reformat(width, height, "yuv420p") for picture in pictures + pictures[-2:0:-1]]
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(target, "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "veryfast", "crf": "20"})
        stream.codec_context.width, stream.codec_context.height = width, height
        for number in range(frames):
            picture = cycle[number % len(cycle)]
            picture.pts, picture.time_base, picture.pict_type = number, 1 / stream.codec_context.framerate, 0
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return target


def run_segment(cpus: int, memory: bool = False, **options: Any) -> Run:
    """Call `maskshed.segment` in a fresh process that is pinned to `cpus` cores."""
    usage = run_python(["-c", _RUN, json.dumps(options | {"cpus": cpus}, default=str)], cpus, memory)
    return Run(usage, **json.loads(usage.output))


def run_alone(arguments: list[str]) -> Usage:
    """For a Python process that starts no others, of which the kernel keeps an exact account."""
    command = [sys.executable, "-c", _ACCOUNT, sys.executable, *arguments]
    wall_s, cpu_s, kilobytes = json.loads(subprocess.check_output(command))
    return Usage(wall_s, cpu_s, 0, 1024 * kilobytes, "")


def run_python(arguments: list[str], cpus: int, memory: bool = False) -> Usage:
    """Ray does not wait for its workers, so the kernel forgets their CPU time when they end: it is sampled.

    Sampling memory as well takes enough from the run to spoil its wall time.
    """
    cores, began = sorted(os.sched_getaffinity(0))[:cpus], time.monotonic()
    child = subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    seconds, actors, peak = dict[psutil.Process, float](), set[psutil.Process](), 0
    for sample in itertools.count():
        with suppress(subprocess.TimeoutExpired):
            output = child.communicate(timeout=_SAMPLE_S)[0]
            break
        survey, size = sample % _SAMPLES_A_SURVEY == 0, 0
        if survey:
            processes = psutil.Process().children(recursive=True)
        for process in processes:
            with suppress(psutil.Error):
                seconds[process] = sum(process.cpu_times()[:2])
                if survey and "FilterActor" in "".join(process.cmdline()[:1]):
                    actors.add(process)
                size += process.memory_full_info().pss if survey and memory else 0
        peak = max(peak, size)
    if child.returncode:
        raise SystemExit(f"the run ended with {child.returncode}")
    actors_s = sum(seconds[actor] for actor in actors)
    return Usage(time.monotonic() - began, sum(seconds.values()), actors_s, peak, output)
