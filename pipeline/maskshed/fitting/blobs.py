"""Ids for foreground masks that have none, as far as the masks themselves can tell.

A blob keeps its id for as long as it meets no other. One that came of a merge, or that later splits, may be
several bodies, and gets no id.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from maskshed_stages.core.records import Array

MIXED = 199
"""The label of foreground with no id. A clip's own objects lie below it."""
STEP = 4
FRAGMENT = 0.25
"""A blob below this share of one that it touches in time is a loose end of that, and no other body."""
SHORTEST = 8
"""Frames."""


@dataclass(eq=False)
class _Chain:
    first: int
    last: int
    merged: bool = False
    split: bool = False
    came_out: bool = False
    went_in: bool = False


def identify_blobs(labels: Array) -> Array:
    """Label (frames, h, w) masks in place. Returns (frames, 256): where an id's whereabouts are unknown."""
    frames: list[tuple[Array, dict[int, _Chain]]] = []
    for time, mask in enumerate(labels):
        near = cv2.dilate((mask[::STEP, ::STEP] > 0).view(np.uint8), np.ones((5, 5), np.uint8))
        count, blobs = cv2.connectedComponents(near, ltype=cv2.CV_16U)
        before, known = frames[-1] if frames else (0 * blobs, {})
        links, chains = _links(before, blobs), dict[int, _Chain]()
        for blob in range(1, count):
            parents = [old for old, new in links if new == blob]
            parted = [old for old in parents if sum(other == old for other, _ in links) > 1]
            if len(parents) == 1 and not parted:
                chains[blob] = known[parents[0]]
                chains[blob].last = time
                continue
            chains[blob] = _Chain(time, time, merged=len(parents) > 1, came_out=bool(parents))
            for old in parents:
                known[old].went_in, known[old].split = True, old in parted
        frames.append((blobs, chains))

    every = dict.fromkeys(chain for _, chains in frames for chain in chains.values())
    single = [c for c in every if not (c.merged or c.split) and c.last - c.first + 1 >= SHORTEST]
    ids, unsure = dict(zip(single, range(1, MIXED), strict=False)), np.zeros((len(labels), 256), bool)
    for chain, label in ids.items():
        unsure[: chain.first, label], unsure[chain.last + 1 :, label] = chain.came_out, chain.went_in
    unsure[:, MIXED] = True
    for mask, (blobs, chains) in zip(labels, frames, strict=True):
        table = np.array([MIXED, *(ids.get(chain, MIXED) for chain in chains.values())], np.uint8)
        mask *= table[blobs.astype(int)].repeat(STEP, 0).repeat(STEP, 1)
    return unsure


def _links(before: Array, after: Array) -> list[tuple[int, int]]:
    both, old_areas, new_areas = (
        (before > 0) & (after > 0),
        np.bincount(before.ravel()),
        np.bincount(after.ravel()),
    )
    pairs = sorted(set(zip(before[both].tolist(), after[both].tolist(), strict=True)))
    return [(old, new) for old, new in pairs if FRAGMENT < old_areas[old] / new_areas[new] < 1 / FRAGMENT]
