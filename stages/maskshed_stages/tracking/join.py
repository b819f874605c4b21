"""Joining what a forward and a backward pass believe of one frame, and imposing users' own masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from maskshed_stages.core.evidence import Absence, Evidence, MaskPrompt
from maskshed_stages.core.kernel import kernel
from maskshed_stages.core.records import CERTAIN, Array, Beliefs, Patch

DOUBT = 0.005
"""No pass is believed to be surer than this short of certain."""
LEAST_CONFIDENCE = 0.05
LEAST_SEEN = 0.15
"""A pass that sees less of an object, as after a prompt on a sliver, is trusted less, down to this."""
LEAST_LEFT = 0.4
"""An object with less of its belief left, once others have had theirs, was only a double of those."""

_LEVELS = np.linspace(DOUBT, 1 - DOUBT, CERTAIN + 1, dtype=np.float32)
_LOG_ODDS = np.log(_LEVELS / (1 - _LEVELS))


def join(
    forward: Beliefs | None,
    backward: Beliefs,
    forward_regions: Array | None = None,
    backward_regions: Array | None = None,
) -> Beliefs:
    """The objects of both passes, over the backward pass's sites, with their motion forwards in time.

    Where both have an object, a pass counts for more the nearer its prompt and the surer it is.
    The region maps are needed if the two passes' sites differ.
    """
    backward = replace(backward, motion=-backward.motion, handovers=())
    if forward is None or not len(forward.object_ids):
        return backward
    if backward.renamed:
        ids_now = [backward.renamed.get(object_id, object_id) for object_id in forward.object_ids.tolist()]
        outlines = [
            replace(o, object_id=backward.renamed.get(o.object_id, o.object_id)) for o in forward.outlines
        ]
        forward = replace(forward, object_ids=np.array(ids_now, np.int64), outlines=tuple(outlines))
    if forward_regions is not None and backward_regions is not None:
        sites = backward.probability.shape[1]
        moved = _carry(forward.probability, forward_regions.ravel(), backward_regions.ravel(), sites)
        forward = replace(forward, probability=moved)
    ids = np.union1d(forward.object_ids, backward.object_ids)
    # Each side gets a row for every object, borrowed from the other side where it has none.
    ahead, behind = _rows(ids, forward, backward), _rows(ids, backward, forward)
    trust_ahead, trust_behind = _trust(ahead, behind), _trust(behind, ahead)
    weight = trust_ahead / (trust_ahead + trust_behind)
    probability = ahead.probability.astype(np.float32)
    for row, share in enumerate(weight):
        sites = np.flatnonzero(ahead.probability[row] != behind.probability[row])
        first, second = (_LOG_ODDS[side.probability[row, sites]] for side in (ahead, behind))
        odds = np.exp(share * first + (1 - share) * second)
        probability[row, sites] = (odds / (1 + odds) - DOUBT).clip(0) * (CERTAIN / (1 - 2 * DOUBT))
    since_prompt, left = (
        np.minimum(ahead.since_prompt, behind.since_prompt),
        np.full_like(probability[0], CERTAIN),
    )
    # Shared out evenly, a body that the passes give to different objects would be speckled with both.
    for row in np.lexsort((~np.isin(ids, forward.object_ids), since_prompt)):
        own = np.minimum(probability[row], left)
        probability[row] = own * (own.sum() >= LEAST_LEFT * probability[row].sum())
        left -= probability[row]
    return Beliefs(
        object_ids=ids,
        probability=probability.astype(np.uint8),
        boxes=np.hstack(
            [
                np.fmin(ahead.boxes[:, :2], behind.boxes[:, :2]),
                np.fmax(ahead.boxes[:, 2:], behind.boxes[:, 2:]),
            ]
        ),
        motion=np.where(np.isnan(ahead.motion), behind.motion, ahead.motion),
        confidence=(weight * ahead.confidence + (1 - weight) * behind.confidence).astype(np.float32),
        since_prompt=since_prompt,
        outlines=(*forward.outlines, *backward.outlines),
    )


def impose(object_ids: Sequence[int], patches: Sequence[Patch], evidence: Sequence[Evidence]) -> list[Patch]:
    """Users' masks replace their objects' patches and are cut out of the others. Absent objects are emptied.

    Where two given masks overlap, the lower id keeps the pixels.
    """
    result = dict(zip(object_ids, patches, strict=True))
    prompts = [
        each for each in evidence if isinstance(each, MaskPrompt | Absence) and each.object_id in result
    ]
    for prompt in sorted(prompts, key=lambda prompt: -prompt.object_id):
        if isinstance(prompt, Absence):
            result[prompt.object_id] = Patch.empty()
        else:
            result = {object_id: _without(patch, prompt.mask) for object_id, patch in result.items()}
            x, y, width, height = cv2.boundingRect(prompt.mask.astype(np.uint8))
            result[prompt.object_id] = Patch(x, y, prompt.mask[y : y + height, x : x + width])
    return list(result.values())


def _without(patch: Patch, mask: Array) -> Patch:
    height, width = patch.mask.shape
    return replace(patch, mask=patch.mask & ~mask[patch.y0 : patch.y0 + height, patch.x0 : patch.x0 + width])


def _rows(ids: Array, own: Beliefs, other: Beliefs) -> Beliefs:
    _, rows = np.unique(np.concatenate([own.object_ids, other.object_ids]), return_index=True)
    fields = ("probability", "boxes", "motion", "confidence", "since_prompt")
    both: dict[str, Any] = {
        name: np.concatenate([getattr(own, name), getattr(other, name)])[rows] for name in fields
    }
    return replace(own, object_ids=ids, **both)


def _trust(own: Beliefs, other: Beliefs) -> Array:
    size, other_size = (side.probability.sum(axis=1) + 1 for side in (own, other))
    seen = (size / other_size).clip(LEAST_SEEN, 1)
    return np.maximum(own.confidence, LEAST_CONFIDENCE) ** 2 * np.sqrt(seen / (own.since_prompt + 0.01))


@kernel
def _carry(probability: Array, source_sites: Array, target_sites: Array, site_count: int) -> Array:
    """The mean, over each target site's pixels, of the probability at their source sites."""
    totals = np.zeros((len(probability), site_count), np.int64)
    areas = np.zeros(site_count, np.int64)
    for site in target_sites:
        areas[site] += 1
    for row in range(len(probability)):
        for pixel in range(len(target_sites)):
            totals[row, target_sites[pixel]] += probability[row, source_sites[pixel]]
    return (totals // np.maximum(areas, 1)).astype(np.uint8)
