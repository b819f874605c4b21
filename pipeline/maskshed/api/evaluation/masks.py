"""Scoring a store against true masks, by the protocols of DAVIS and CDnet."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import correlation, fmean
from typing import Literal, NamedTuple

import numpy as np

from maskshed.api.evaluation.tally import Key, ObjectScore, Tally
from maskshed.api.evaluation.true_masks import read_true_masks
from maskshed.api.reader import Store
from maskshed.errors import UsageError
from maskshed.prompts.mask_folders import MaskFolder
from maskshed.prompts.masks import object_ids
from maskshed.store.selection import ChosenVideo, Mask, select
from maskshed_stages.core import rle
from maskshed_stages.core.metrics import ForegroundCounts

Matching = Literal["id", "merged", "best"]

_KEYS: dict[Matching, Callable[[int, int], Key]] = {
    "id": lambda shot, object_id: (object_id,),
    "merged": lambda shot, object_id: (),
    "best": lambda shot, object_id: (shot, object_id),
}


class _EmptyMask(NamedTuple):
    frame: int
    shot: int
    object_id: int
    confidence: float


@dataclass(frozen=True)
class ClipScore:
    """All figures are in percent."""

    video_id: str
    j: float
    f: float
    j_and_f: float
    pixel_error: float
    foreground_f: float
    """The F-measure of all objects merged, with pixels pooled over the clip."""
    frames: int
    """How many were scored."""
    missing_frames: int
    """How many of those had no result, and so were scored as empty."""
    matching: Matching
    found_objects: int
    objects: list[ObjectScore]


@dataclass(frozen=True)
class Evaluation:
    """J and F are means over all true objects, and the pixels' figures over the clips, in percent."""

    j: float
    f: float
    j_and_f: float
    pixel_error: float
    foreground_f: float
    confidence_correlation: float | None
    """Pearson's, between the `confidence` and the J of each scored mask, empty ones included."""
    clips: list[ClipScore]
    unscored: dict[str, str] = field(default_factory=dict)
    """Why each other video of the store, or clip of the truth, was left out."""


def evaluate_masks(
    store: Store, truth: str | os.PathLike[str], progress: Callable[[int, int], None] | None = None
) -> Evaluation:
    """`truth` holds `VIDEO/00000.png`."""
    folder = MaskFolder(truth)
    prompts = store.sql("""
        SELECT video_id, list(DISTINCT frame) AS frames, bool_and(object_id IS NOT NULL) AS named FROM (
            SELECT video_id, frame, object_id FROM prompts
            UNION ALL SELECT video_id, frame, object_id FROM masks WHERE prompted
        ) GROUP BY video_id
    """)
    prompted = {row["video_id"]: row for row in prompts.to_pylist()}
    names = folder.names()
    unused = {folder.folder_of(name, name): name for name in names}
    clips, confidences, unscored = [], [], {}
    with select(store.folder) as selection:
        for video in selection.videos:
            video_id = video.record.video_id
            unused.pop(folder.folder_of(video_id, video.name), None)
            given = prompted.get(video_id, {"frames": [], "named": False})
            files = folder.files(video_id, video.name)
            if video.record.status == "skipped" or not files:
                unscored[video_id] = "it was skipped" if files else "it has no true masks"
            elif scored := _score_clip(store, video, files, set(given["frames"]), given["named"]):
                clips.append(scored[0])
                confidences += scored[1]
            else:
                unscored[video_id] = "it has no true object, or only prompted, first and last frames"
            if progress:
                progress(len(names) - len(unused), len(names))
    unscored |= dict.fromkeys(unused.values(), "it is not in the store")
    if not clips:
        example = "".join(f" ({name}: {why})" for name, why in list(unscored.items())[:1])
        raise UsageError(
            f"nothing can be scored{example}; truth is named like VIDEO/00000.png or VIDEO.gt.txt"
        )
    j, f = _means(score for clip in clips for score in clip.objects)
    error = fmean(clip.pixel_error for clip in clips)
    foreground_f = fmean(clip.foreground_f for clip in clips)
    return Evaluation(j, f, (j + f) / 2, error, foreground_f, _correlation(confidences), clips, unscored)


def _score_clip(
    store: Store, video: ChosenVideo, files: dict[str, str], prompted: set[int], named: bool
) -> tuple[ClipScore, list[tuple[float, float]]] | None:
    """The score, and the confidence and J of each mask."""
    truth = read_true_masks(video.record, files)
    true_ids = sorted({id_ for frame in truth.values() for id_ in object_ids(frame.values)})
    last = max(*truth, video.record.span.stop - 1)
    numbers = truth.keys() - prompted - {0, last}
    if not numbers or not true_ids:
        return None
    matching: Matching = "merged" if len(true_ids) == 1 else "best"
    if named and not video.record.discovered and any(id_ in true_ids for _, id_ in video.objects):
        matching = "id"

    # DAVIS's reference scorer leaves void out only where there is no prompt.
    tally, foreground = Tally(void_is_background=not video.record.discovered), ForegroundCounts()
    for number, masks in video.on(sorted(truth.keys() - prompted)):
        labels, found = truth[number].labels(), defaultdict[Key, list[Mask]](list)
        merged = np.zeros(labels.shape, bool)
        for mask in masks or ():
            found[_KEYS[matching](*mask.key)].append(mask)
            rle.paint(merged, mask.patch(), True)
        foreground.add(merged, labels > 0, counted=labels >= 0)
        if number in numbers:
            tally.add(number, labels, object_ids(truth[number].values), found)
            tally.missing_frames += masks is None
    empty = defaultdict[Key, dict[int, list[float]]](dict)
    for each in store.masks(video.record.video_id, where="area = 0", columns=_EmptyMask._fields).to_pylist():
        if (row := _EmptyMask(**each)).frame in numbers:
            empty[_KEYS[matching](row.shot, row.object_id)].setdefault(row.frame, []).append(row.confidence)

    pairs = _match(tally, true_ids, matching)
    objects = [tally.score(*pair) for pair in pairs]
    j, f = _means(objects)
    right_pixels = sum(meeting.shared_pixels for pair in pairs for meeting in tally.met(*pair).values())
    error = 100 * (tally.object_pixels - right_pixels) / max(tally.pixels, 1)
    figures = j, f, (j + f) / 2, error, 100 * foreground.f_measure
    counts = tally.frames, tally.missing_frames
    score = ClipScore(video.record.video_id, *figures, *counts, matching, len(video.objects), objects)
    return score, list(_confidences(tally, pairs, empty))


def _confidences(
    tally: Tally, pairs: list[tuple[int, Key | None]], empty: dict[Key, dict[int, list[float]]]
) -> Iterable[tuple[float, float]]:
    """The confidence and J of each matched object's masks. An empty one is right if there is no true one."""
    for id_, key in pairs:
        seen = tally.seen(key)
        for number, confidence in seen.items():
            yield confidence, tally.met(id_, key).get(number, (0.0,))[0]
        for number, confidences in ({} if key is None else empty.get(key, {})).items():
            if number not in seen:
                yield fmean(confidences), float(number not in tally.true_frames[id_])


def _match(tally: Tally, true_ids: list[int], matching: Matching) -> list[tuple[int, Key | None]]:
    if matching != "best":
        return [(id_, (id_,) if matching == "id" else ()) for id_ in true_ids]
    from scipy.optimize import linear_sum_assignment  # A slow import.

    keys = [*tally.confidences, *[None] * (len(true_ids) - len(tally.confidences))]
    scores = [[sum(_means([tally.score(id_, key)])) for key in keys] for id_ in true_ids]
    rows, columns = linear_sum_assignment(scores, maximize=True)
    return [(true_ids[row], keys[column]) for row, column in zip(rows, columns, strict=True)]


def _means(scores: Iterable[ObjectScore]) -> tuple[float, float]:
    j, f = zip(*((score.j, score.f) for score in scores), strict=True)
    return fmean(j), fmean(f)


def _correlation(pairs: list[tuple[float, float]]) -> float | None:
    confidences, overlaps = ([round(pair[side], 6) for pair in pairs] for side in (0, 1))
    varies = min(len(set(confidences)), len(set(overlaps))) > 1
    return correlation(confidences, overlaps) if varies else None
