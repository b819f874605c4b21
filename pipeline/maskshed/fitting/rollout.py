"""The filter, run on composed scenes while its cues are recorded beside the truth.

Fitted on its own rollouts, the filter meets the errors that it makes and learns to undo them.
"""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import logit

from maskshed.fitting.library import Library
from maskshed.fitting.prompter import Prompter
from maskshed.fitting.samples import Sample, field_sample
from maskshed.fitting.scenes import Composed, Script
from maskshed_stages.core.records import Array, Search, Survey
from maskshed_stages.features.observe import Observation
from maskshed_stages.features.picture import resize
from maskshed_stages.features.regions import region_means
from maskshed_stages.features.window import Window
from maskshed_stages.methods.fitted import FOREGROUND_ONLY, FittedMethod
from maskshed_stages.segmenter.parameters import Parameters
from maskshed_stages.segmenter.prediction import pad
from maskshed_stages.segmenter.refine import HALO, TILE, Band, Pixels, tile_cues
from maskshed_stages.segmenter.segmenter import Networks, Segmenter
from maskshed_stages.segmenter.track import Status, Track
from maskshed_stages.tracking.filter import RegionFilter

KINDS = {
    "clip": (0.38, 0.3, 0.08),
    "still": (0.13, 0.5, 0.08),
    "crowd": (0.32, 0.35, 0.55),
    "fixed": (0.17, 0.65, 0.4),
}
"""For each kind of scene: its share, the share of it with no prompt, and of the rest with paced prompts."""
SURVEY_SHARE = 0.8
"""The others learn the background from the past alone, as `Tracker` does."""
ASIDE_SHARE = 0.06
"""The share of frames on which a copy of the filter is also given a fresh box or point."""
UPSET_SHARE = 0.025
"""The share of predictions that get a false blot or hole, as the filter errs less on clips that it knows."""
GHOST_SHARE, SWAP_SHARE = 0.12, 0.004
"""The shares that are moved onto another object: when the true one is not in the window, and when it is."""
HALF_BLIND_SHARE = 0.2
"""The share of searches that find only half of an object at first, and must learn to take in the rest."""
SAMPLES_A_FRAME = 2.5
"""Of one network, at most, so that crowds do not drown the other scenes."""
TILES_A_FRAME = 3


def rollout(
    library: Library, method: FittedMethod, seed: Sequence[int], taught: bool
) -> dict[str, list[Sample]]:
    """One scene's samples by role. If `taught`, the filter follows the truth and not its networks."""
    random = np.random.default_rng(seed)
    kind = str(random.choice(list(KINDS), p=[shares[0] for shares in KINDS.values()]))
    kind = "crowd" if kind == "fixed" and not library.fixed else kind
    search = Search() if random.random() < KINDS[kind][1] else None
    recorder, observer = Recorder(method.parameters, random, taught, bool(search)), method.observer()
    prompter, segmenter = Prompter(random, paced=random.random() < KINDS[kind][2]), Segmenter(recorder)
    length, fps = (
        int(random.integers(16, 48) if search else random.integers(20, 64)),
        random.choice([10.0, 25, 25]),
    )
    script = Script(library, kind, length, random)
    survey = method.survey(script.surveyed(), fps) if random.random() < SURVEY_SHARE else Survey(fps)
    running = RegionFilter(segmenter, search, None, survey)
    for composed in script:
        picture = method.prepare(composed.frame)
        observation = observer.measure(picture)
        recorder.show(composed, observation)
        if random.random() < ASIDE_SHARE * (1.5 if search else 0.6) and (prompt := prompter.fresh(composed)):
            aside = RegionFilter(
                segmenter, search and FOREGROUND_ONLY, running.save() if random.random() < 0.8 else None
            )
            aside.tracks.clear()
            aside.step(observation, [prompt])
        running.step(observation, [] if search else prompter.next(composed, running.tracks, observation))
        if running.tracks and random.random() < 0.5:
            recorder.record_tiles(
                Pixels.of(picture, observation), running.tracks[random.integers(len(running.tracks))]
            )
    most = round(SAMPLES_A_FRAME * length)
    return {
        role: [kept[i] for i in random.permutation(len(kept))[:most]]
        for role, kept in recorder.samples.items()
    }


class Recorder(Networks):
    def __init__(self, parameters: Parameters, random: Generator, taught: bool, searches: bool) -> None:
        super().__init__(parameters)
        self._random, self._taught, self._searches = random, taught, searches
        self._half_blind = random.integers(6, 24) * (searches and random.random() < HALF_BLIND_SHARE)
        self._blind_above = random.random() < 0.5
        self._labels: dict[Track, int] = {}
        self.samples: dict[str, list[Sample]] = defaultdict(list)

    def show(self, composed: Composed, observation: Observation) -> None:
        self._composed, self._observation = composed, observation
        size, self._half_blind = observation.grid[::-1], self._half_blind - 1
        self._grid_labels = cv2.resize(composed.labels, size, None, 0, 0, cv2.INTER_NEAREST_EXACT)
        self._shares: dict[tuple[int, ...], Array] = {}

    def __call__(self, role: str, cues: Array, window: Window, track: Track) -> Array:
        random, ids = self._random, self._composed.moved if role == "find" else self._ids(track)
        whole = self._truth(ids)
        truth = window.of(whole)
        if self._taught:
            rough = np.roll(truth, random.integers(-1, 2, size=2), (0, 1)) * random.uniform(0.5, 1)
            outputs = np.full((4, *truth.shape), random.uniform(0, 3), np.float32)
            outputs[0] = logit(np.clip(rough, 0.001, 0.999))
        else:
            outputs = super().__call__(role, cues, window, track).copy()
        is_known = role == "find" or self._composed.unsure.isdisjoint(ids)
        # An empty window that the network knows to be empty teaches little.
        if is_known and (truth.any() or outputs[0].max() > -2 or random.random() < 0.15):
            self.samples[role].append(field_sample(pad(cues, window), truth, float(whole.sum()), random))
        if role != "seed" and random.random() < UPSET_SHARE and truth.any():
            y, x = random.choice(np.argwhere(truth > 0)) + random.normal(0, 2, 2)
            reach = random.uniform(0.15, 0.6) * track.radius + 1
            blot = np.hypot(np.arange(window.width) - x, np.arange(window.height)[:, None] - y) < reach
            outputs[0, blot] = random.choice([-4, 2])
        if role == "track" and self._half_blind > 0 and truth.any():
            middle = np.average(np.arange(window.height), weights=truth.sum(1))
            outputs[0, (np.arange(window.height) < middle) == self._blind_above] = -6
        if role == "track" and random.random() < (SWAP_SHARE if truth.any() else GHOST_SHARE):
            self._mislead(outputs, window, ids)
        return outputs

    def _mislead(self, outputs: Array, window: Window, ids: tuple[int, ...]) -> None:
        """Put a track on all or a part of another object in its window, so that it must learn to let go."""
        random, labels = self._random, self._grid_labels[window.crop]
        if others := sorted(set(labels.ravel().tolist()) - {0, *ids}):
            other = window.of(self._truth((int(random.choice(others)),))) > 0.5
            if other.any() and random.random() < 0.5:
                along = np.indices(other.shape)[int(random.random() < 0.3)] * random.choice([-1, 1])
                other &= along >= np.median(along[other])
            outputs[0], outputs[1], outputs[3] = (
                np.where(other, 5, -6),
                random.uniform(0, 2),
                random.choice([2, 14]),
            )

    def record_tiles(self, pixels: Pixels, track: Track) -> None:
        ids, belief = self._ids(track), track.belief.whole(self._observation.grid)
        truth, band = self._truth(ids), Band.of(belief, pixels.regions)
        good = np.minimum(truth, belief).sum() > 0.5 * np.maximum(truth, belief).sum()
        # Foreground masks are too coarse to teach boundaries.
        if not (good and band and len(band.corners)) or self._composed.unsure:
            return
        corners = self._random.permutation(band.corners)[:TILES_A_FRAME]
        fine = resize(self._mask(ids), *pixels.fine.shape)
        fine = cv2.copyMakeBorder(fine, 2 * HALO, 2 * TILE, 2 * HALO, 2 * TILE, cv2.BORDER_REPLICATE)
        tiles = np.stack([fine[y : y + 2 * TILE, x : x + 2 * TILE] for y, x in 2 * corners]) / 255
        quarters = tiles.reshape(-1, TILE, 2, TILE, 2).transpose(0, 2, 4, 1, 3).reshape(-1, 4, TILE, TILE)
        self.samples["refine"] += map(Sample.of, tile_cues(pixels, belief, corners).swapaxes(0, 1), quarters)

    def _ids(self, track: Track) -> tuple[int, ...]:
        """The true object that a track stands for: if it was found, the one that it first covers."""
        if track.status is Status.PROMPTED or not self._searches:
            return (track.object_id,)
        if track not in self._labels:
            under = self._grid_labels[track.belief.window.crop]
            covered = np.bincount(under.ravel(), track.belief.values.ravel(), 256)
            label = max((*self._composed.moved, *self._composed.boxes), key=covered.__getitem__, default=0)
            if not label or covered[label] < 0.3 * track.area + 0.1:
                return ()
            self._labels[track] = label
        return (self._labels[track],)

    def _mask(self, ids: tuple[int, ...]) -> Array:
        table = np.zeros(256, np.uint8)
        table[list(ids)] = 255
        return cv2.LUT(self._composed.labels, table)

    def _truth(self, ids: tuple[int, ...]) -> Array:
        if ids not in self._shares:
            regions = self._observation.regions
            self._shares[ids] = region_means(
                regions, resize(self._mask(ids), *regions.shape) * np.float32(1 / 255)
            )
        return self._shares[ids]
