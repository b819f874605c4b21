"""Scoring a store against true masks or true tracks. docs/exports.md has the rules."""

import os
from collections.abc import Callable

from maskshed.api.evaluation.masks import Evaluation, evaluate_masks
from maskshed.api.evaluation.mot_files import find_truth
from maskshed.api.evaluation.tracks import TrackingEvaluation, evaluate_tracks
from maskshed.api.reader import Store

__all__ = ["Evaluation", "TrackingEvaluation", "evaluate"]


def evaluate(
    store: str | os.PathLike[str] | Store,
    truth: str | os.PathLike[str],
    *,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation | TrackingEvaluation:
    """`truth` is a folder of masks, `VIDEO/00000.png`, or MOTChallenge's `gt.txt`, or a folder of those.

    `progress` is told how many of its clips are done, and of how many.
    """
    store = Store(store)
    video_ids = store.videos(columns=["video_id"])["video_id"].to_pylist()
    if tracks := find_truth(truth, video_ids):
        return evaluate_tracks(store, tracks, progress)
    return evaluate_masks(store, truth, progress)
