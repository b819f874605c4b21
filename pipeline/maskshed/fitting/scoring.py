"""The score of some parameters on a clip that they were not fitted on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maskshed.api.tracker import Tracker
from maskshed.fitting.footage import Footage
from maskshed_stages.core.metrics import boundary_f, jaccard


def score(method: str, settings: Mapping[str, Any], clip: Footage) -> list[float]:
    """J&F in percent for each object, from its first mask. The last frame is left out, as in DAVIS."""
    tracker = Tracker(method, settings, discover=False)
    scores: dict[int, list[float]] = {}
    frames, labels = clip.arrays()
    for frame, truth in zip(frames[:-1], labels, strict=False):
        new = [b.label for b in clip.bodies if b.label not in scores and (truth == b.label).any()]
        found = tracker.step(frame, np.where(np.isin(truth, new), truth, 0) if new else None)
        for object_id, own in scores.items():
            pair = found == object_id, truth == object_id
            own.append(50 * (jaccard(*pair) + boundary_f(*pair)))
        scores.update({object_id: [] for object_id in new})
    return [float(np.mean(own)) for own in scores.values() if own]
