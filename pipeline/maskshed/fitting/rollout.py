"""The filter, run on composed scenes while its cues are recorded beside the truth.

Fitted on its own rollouts, the filter meets the errors that it makes and learns to undo them.
"""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import logit

from maskshed.fitting.footage import Footage
from maskshed.fitting.prompter import Prompter
from maskshed.fitting.samples import Samples, field_sample
from maskshed.fitting.scenes import Shot, compose
from maskshed_stages.core.records import Array, Search
from maskshed_stages.features.observe import FastObserver, Observation
from maskshed_stages.features.picture import prepare, resize
from maskshed_stages.features.regions import region_means
from maskshed_stages.features.window import Window
from maskshed_stages.methods.fast import FOREGROUND_ONLY, Fast
from maskshed_stages.segmenter.judge import Judge, Verdict, pad
from maskshed_stages.segmenter.parameters import Parameters
from maskshed_stages.segmenter.refine import HALO, TILE, Band, Pixels, tile_cues
from maskshed_stages.segmenter.subject import Subject
from maskshed_stages.tracking.filter import FastFilter

SEARCH_SHARE = 0.36
ASIDE_SHARE = 0.09
"""The share of frames on which a copy of the filter is also given a fresh box or point."""
UPSET_SHARE = 0.025
"""The share of verdicts that get a false blot or hole, as the filter errs less on clips that it knows."""
TILES_A_FRAME = 6


def rollout(clips: Sequence[Footage], method: Fast, seed: Sequence[int], taught: bool) -> dict[str, Samples]:
    """One scene's samples by role. If `taught`, the filter follows the truth and not its networks."""
    random = np.random.default_rng(seed)
    search = Search() if random.random() < SEARCH_SHARE else None
    recorder, observer, prompter = (
        Recorder(method.parameters, random, taught),
        FastObserver(method.describer),
        Prompter(random),
    )
    running = FastFilter(recorder, search)
    length = random.integers(12, 40) if search else random.integers(16, 64)
    for shot in compose(clips, int(length), random, still_share=0.3 if search else 0.08):
        picture = prepare(shot.frame)
        seen = observer.measure(picture)
        recorder.show(shot, seen)
        if random.random() < ASIDE_SHARE * (1.5 if search else 0.6) and (prompt := prompter.fresh(shot)):
            aside = FastFilter(
                recorder, search and FOREGROUND_ONLY, running.save() if random.random() < 0.8 else None
            )
            aside.subjects = []
            aside.step(seen, [prompt])
        running.step(seen, [] if search else prompter.next(shot, running.subjects, seen))
        if running.subjects:
            recorder.record_tiles(
                Pixels.of(picture, seen), running.subjects[random.integers(len(running.subjects))]
            )
    return {role: Samples.joined(parts) for role, parts in recorder.samples.items()}


class Recorder(Judge):
    def __init__(self, parameters: Parameters, random: Generator, taught: bool) -> None:
        super().__init__(parameters)
        self._random, self._taught = random, taught
        self._found: list[tuple[Subject, int]] = []
        self.samples: dict[str, list[Samples]] = defaultdict(list)

    def show(self, shot: Shot, seen: Observation) -> None:
        self._shot, self._seen = shot, seen
        self._shares: dict[tuple[int, ...], Array] = {}

    def __call__(self, role: str, cues: Array, window: Window, subject: Subject) -> Verdict:
        random = self._random
        whole = self._truth(self._shot.moved if role == "find" else self._ids(subject))
        truth = window.of(whole)
        self.samples[role].append(
            field_sample(role, pad(cues, window), truth, whole.sum() - truth.sum(), random)
        )
        if self._taught:
            rough = np.roll(truth, random.integers(-1, 2, size=2), (0, 1)) * random.uniform(0.5, 1)
            verdict = Verdict(
                window, logit(np.clip(rough, 0.001, 0.999), dtype=np.float32), random.uniform(0.5, 1)
            )
        else:
            verdict = super().__call__(role, cues, window, subject)
        if role != "seed" and random.random() < UPSET_SHARE and truth.any():
            y, x = random.choice(np.argwhere(truth > 0)) + random.normal(0, 2, 2)
            reach = random.uniform(0.15, 0.6) * subject.radius + 1
            blot = np.hypot(np.arange(window.width) - x, np.arange(window.height)[:, None] - y) < reach
            verdict.logits[blot] = random.choice([-4, 2])
        return verdict

    def record_tiles(self, pixels: Pixels, subject: Subject) -> None:
        ids, band = self._ids(subject), Band.of(subject.belief, pixels.regions)
        truth = self._truth(ids)
        good = np.minimum(truth, subject.belief).sum() > 0.5 * np.maximum(truth, subject.belief).sum()
        if not (good and band and len(band.corners)):
            return
        corners = self._random.permutation(band.corners)[:TILES_A_FRAME]
        fine = resize(self._mask(ids), *pixels.fine.shape)
        fine = cv2.copyMakeBorder(fine, 2 * HALO, 2 * TILE, 2 * HALO, 2 * TILE, cv2.BORDER_REPLICATE)
        tiles = np.stack([fine[y : y + 2 * TILE, x : x + 2 * TILE] for y, x in 2 * corners]) / 255
        quarters = tiles.reshape(-1, TILE, 2, TILE, 2).transpose(0, 2, 4, 1, 3).reshape(-1, 4, TILE, TILE)
        self.samples["refine"].append(
            Samples.of(tile_cues(pixels, subject.belief, corners).swapaxes(0, 1), quarters)
        )

    def _ids(self, subject: Subject) -> tuple[int, ...]:
        """The true object that a subject stands for: if it was found, the moving one it first covers."""
        if not subject.found:
            return (subject.object_id,)
        for known, label in self._found:
            if known is subject:
                return (label,)
        covered = {label: (self._truth((label,)) * subject.belief).sum() for label in self._shot.moved}
        if not covered or max(covered.values()) < 0.3 * subject.area + 0.1:
            return ()
        self._found.append((subject, max(covered, key=covered.__getitem__)))
        return (self._found[-1][1],)

    def _mask(self, ids: tuple[int, ...]) -> Array:
        table = np.zeros(256, np.uint8)
        table[list(ids)] = 255
        return cv2.LUT(self._shot.labels, table)

    def _truth(self, ids: tuple[int, ...]) -> Array:
        if ids not in self._shares:
            regions = self._seen.regions
            self._shares[ids] = region_means(
                regions, resize(self._mask(ids), *regions.shape) * np.float32(1 / 255)
            )
        return self._shares[ids]
