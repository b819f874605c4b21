"""What the pixels of a new frame show of every track: by the filter alone, or with a box or points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from maskshed_stages.core.evidence import Hint
from maskshed_stages.core.records import Array
from maskshed_stages.features.window import Plane, Window
from maskshed_stages.segmenter.cues import gather_cues
from maskshed_stages.segmenter.hints import GridHint
from maskshed_stages.segmenter.locate import Location, locate
from maskshed_stages.segmenter.parameters import Parameters
from maskshed_stages.segmenter.prediction import Prediction, compete, pad
from maskshed_stages.segmenter.scene import Scene
from maskshed_stages.segmenter.track import Status, Track

SEED_ROUNDS = 3
"""A box or a point becomes a belief, from which models are made, which give a better belief, and so on."""
LONG_HIDDEN, LONG_HIDDEN_EVERY = 32, 3
"""An object hidden for so many frames is only sought on every so many."""
LEAST_PRESENCE = -0.5
"""The log odds at which a part of a visible object is kept."""
RETURN_COST = 0.6
"""Added to that for each e-fold of the frames that it has been hidden, as each was a chance to err."""
RIVAL_COST, DISTRACTOR_COST = 8.0, 6.0
"""And added, for one that may have gone, wherever another is, or something that was seen beside it."""
EMPTY_COST = np.float32(10)
"""Taken from the log odds of a found object that differs from the empty scene, wherever nothing does."""


class Networks:
    """Runs a set of fitted networks. Fitting puts one in its place that also records the cues."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters

    def __call__(self, role: str, cues: Array, window: Window, track: Track) -> Array:
        return self.parameters.run(role, pad(cues, window))[:, : window.height, : window.width]


class Segmenter:
    def __init__(self, networks: Networks) -> None:
        self._networks = networks

    def predict(
        self, scene: Scene, tracks: Sequence[Track], hints: Mapping[int, Hint], given: Sequence[Track] = ()
    ) -> tuple[list[Prediction | None], set[int]]:
        """A prediction for each track that is worth seeking, and the ids whose points said nothing new.

        The `given` tracks have their masks for this frame already, and count only as rivals.
        """
        carried = [track.belief.carried(scene.observation.flow, scene.reach) for track in tracks]
        fields = np.zeros((2, *scene.grid), np.float32)
        for track, belief in [*zip(tracks, carried, strict=True), *((each, each.belief) for each in given)]:
            fields[(_counts_against(track), *belief.window.crop)] += belief.values
        predictions, agreed = list[Prediction | None](), set[int]()
        for track, own in zip(tracks, carried, strict=True):
            rivals = fields[int(bool(track.hidden))].copy()
            rivals[own.window.crop] -= own.values * (not track.prompting.missed)
            view, hint = (
                _View(self._networks, scene, track, own, rivals.clip(0, 1)),
                hints.get(track.object_id),
            )
            prediction, is_news = (
                view.hinted(GridHint.of(hint, scene.observation)) if hint else (view.followed(), True)
            )
            predictions.append(prediction)
            if not is_news:
                agreed.add(track.object_id)
        return predictions, agreed

    def foreground(self, scene: Scene, track: Track) -> Prediction:
        """For the track that stands for all that moves."""
        location = Location(Window(0, 0, *scene.grid), np.zeros(2), track.path.predicted)
        return _View(self._networks, scene, track, track.belief, np.zeros(scene.grid, np.float32)).at(
            "find", location
        )


def _counts_against(track: Track) -> slice:
    """Whether it is a rival of visible tracks, and of hidden ones.

    What was found a moment ago may be a hidden object on its way back. One no longer named gives way.
    """
    return slice(0 if track.prompting.missed else 1 if track.settling else 2)


class _View:
    """One track's side of a frame."""

    def __init__(self, networks: Networks, scene: Scene, track: Track, carried: Plane, rivals: Array) -> None:
        self._networks, self._scene, self._track, self._carried, self._rivals = (
            networks,
            scene,
            track,
            carried,
            rivals,
        )

    def at(
        self, role: str, location: Location, hint: GridHint | None = None, guess: Track | None = None
    ) -> Prediction:
        """A `guess` is a track made from the hint on this very frame, which stands in for the real one."""
        track, window, names = guess or self._track, location.window, self._networks.parameters.cues[role]
        cues, motion = gather_cues(
            names, track, self._scene, location, self._rivals, hint, fresh=guess is not None
        )
        least = np.full(cues.shape[1:], LEAST_PRESENCE, np.float32)
        if track.may_have_gone and role == "track":
            least += RETURN_COST * math.log1p(track.hidden) + RIVAL_COST * self._rivals[window.crop]
            least += DISTRACTOR_COST * track.distractors[window.crop] ** 3
        outputs = self._networks(role, cues, window, track)
        if (
            (difference := self._scene.difference)
            and track.status is not Status.PROMPTED
            and track.stands_out
        ):
            outputs[0] -= EMPTY_COST * ~difference.near_change[window.crop]
        prediction = Prediction.of(outputs, window, least, shown=hint is not None and bool(hint.boxes))
        if hint:
            hint.impose(prediction.logits, window)
        return replace(prediction, motion=motion, afresh=guess is not None)

    def followed(self) -> Prediction | None:
        track = self._track
        if not track.anchor_area or (track.hidden >= LONG_HIDDEN and track.hidden % LONG_HIDDEN_EVERY):
            return None
        return self.at("track", locate(track, self._scene, self._carried, self._rivals, []))

    def hinted(self, hint: GridHint) -> tuple[Prediction | None, bool]:
        """Correct a track that is about where the hint says, and start any other from the hint alone.

        Also returns whether the hint changed anything.
        """
        track, visible = self._track, self._track.area and not self._track.hidden
        if not hint.box and (visible or not hint.inside):
            return self._clicked(hint)
        guess = hint.guess(self._scene.grid)
        if visible and self._carried.towards(track.belief, 0.5).dot(guess) > 0.1 * min(
            track.area, guess.sum()
        ):
            return self.at(
                "seed", locate(track, self._scene, self._carried, self._rivals, hint.boxes), hint
            ), True
        return self._started(hint, guess), True

    def _clicked(self, hint: GridHint) -> tuple[Prediction | None, bool]:
        """A point on the object can only add to it, and a "not this" can only take away."""
        followed = self.followed()
        if not followed or not ((hint := hint.against(followed)).inside or hint.outside):
            return followed, False
        location = locate(self._track, self._scene, self._carried, self._rivals, hint.boxes)
        corrected, window = self.at("seed", location, hint), location.window
        before = Plane(followed.logits, followed.window.top, followed.window.left, -20).over(window)
        stays = (corrected.logits[before > 0] > 0).sum() > 0.2 * (before > 0).sum()
        if not hint.inside:
            return replace(corrected, logits=np.minimum(before, corrected.logits)), True
        if stays and not hint.outside:  # Otherwise the track had been on another object.
            return replace(corrected, logits=np.maximum(before, corrected.logits)), True
        return corrected, True

    def _started(self, hint: GridHint, first: Array) -> Prediction:
        grid, belief = self._scene.grid, Plane.of(first)
        window = Window.around(hint.boxes, 5, grid) if hint.box else Window(0, 0, *grid)
        for _ in range(SEED_ROUNDS):
            guess = Track.blank(self._track.object_id, self._track.status, grid)
            guess.anchor(self._scene, belief)
            prediction = self.at("seed", Location(window, np.zeros(2), guess.path.centre), hint, guess)
            belief = compete([prediction], np.ones(grid, np.float32))[0]
            if belief.peak < 0.5:  # The user says that something is there.
                return Prediction.guessed(window.of(first), window)
        return prediction
