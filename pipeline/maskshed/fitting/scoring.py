"""The score of some parameters on a clip that they were not fitted on."""

import numpy as np

from maskshed.fitting.footage import Footage
from maskshed.run.engine import Engine, Pass
from maskshed_stages.core.evidence import MaskPrompt
from maskshed_stages.core.method import Method
from maskshed_stages.core.metrics import boundary_f, jaccard
from maskshed_stages.core.records import Survey
from maskshed_stages.core.rle import paint


def score(method: Method, clip: Footage) -> list[float]:
    """J&F in percent for each object, from its first mask. The last frame is left out, as in DAVIS."""
    frames, labels = clip.arrays()
    engine = Engine(Pass(method, clip.shape), method.survey(frames, Survey.fps))
    scores: dict[int, list[float]] = {}
    for time, (frame, truth) in enumerate(zip(frames[:-1], labels, strict=False)):
        prompts = [MaskPrompt(body.label, truth == body.label) for body in clip.bodies if body.first == time]
        patches = engine.step(method.prepare(frame), prompts).patches
        for object_id, own in scores.items():
            paint(found := np.zeros(clip.shape, bool), patches[object_id], True)
            own.append(50 * (jaccard(found, truth == object_id) + boundary_f(found, truth == object_id)))
        scores.update({prompt.object_id: [] for prompt in prompts})
    return [float(np.mean(own)) for own in scores.values() if own]
