"""How many fades and dissolves between clips end a shot, and how many cuts are found where there are none.

    python benchmarks/transitions.py VIDEOS

VIDEOS is a folder of clips of one shot each, such as DAVIS's.
"""

import argparse

import cv2
import numpy as np

from maskshed.video.opening import index_video
from maskshed.video.sources import find_sources
from maskshed_stages.features.cuts import mark_cuts

SIZE = (96, 54)
MARGIN = 12


def cuts(frames: np.ndarray) -> list[int]:
    marked = mark_cuts(frames.round().clip(0, 255).astype(np.uint8))
    return [number for number, (_, starts_shot) in enumerate(marked) if starts_shot]


def lasting(clip: np.ndarray, frames: int) -> np.ndarray:
    """The clip, played to and fro."""
    return clip[np.pad(np.arange(len(clip)), (0, frames), "reflect")[:frames]]


def ramp(length: int) -> np.ndarray:
    return ((np.arange(length + 2 * MARGIN) - MARGIN + 1) / (length + 1)).clip(0, 1)[:, None, None, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("--pairs", type=int, default=30)
    given, random = parser.parse_args(), np.random.default_rng(0)
    clips = [
        np.array(
            [
                cv2.resize(frame, SIZE, interpolation=cv2.INTER_AREA)
                for frame in index_video(source.uri).read()
            ]
        )
        for source in find_sources([given.videos])
    ]
    print(f"false cuts in {len(clips)} clips: {sum(len(cuts(clip)) for clip in clips)}")
    for gain in 0.15, 0.4, 2.2:
        light = 1 + (gain - 1) * ramp(24)
        print(f"as the light goes to {gain}: {sum(len(cuts(lasting(c, len(light)) * light)) for c in clips)}")
    for length in 6, 12, 24, 40, 60:
        share = ramp(length)
        mixes = {"dissolves": (1 - share, share), "fades": ((1 - 2 * share).clip(0), (2 * share - 1).clip(0))}
        for kind, (going, coming) in mixes.items():
            pairs = (random.choice(len(clips), 2, replace=False) for _ in range(given.pairs))
            found = sum(
                len(cuts(lasting(clips[old], len(share)) * going + lasting(clips[new], len(share)) * coming))
                == 1
                for old, new in pairs
            )
            print(f"{kind} of {length} frames found once: {found} of {given.pairs}")


if __name__ == "__main__":
    main()
