"""Scoring a store against true masks, by the DAVIS protocol. docs/exports.md has the rules."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import correlation, fmean
from typing import Literal, NamedTuple

import cv2
import numpy as np

from maskshed.errors import UsageError, VideoError
from maskshed.prompts.mask_folders import MaskFolder
from maskshed.prompts.masks import VOID, MaskReader, object_ids
from maskshed.store.reader import Store
from maskshed.store.selection import ChosenVideo, Mask, select
from maskshed.video.frame_folder import frame_numbers
from maskshed.video.frames import last_number
from maskshed_stages.core import rle
from maskshed_stages.core.metrics import boundary_f, boundary_reach, jaccard
from maskshed_stages.core.records import Array

Matching = Literal["id", "merged", "best"]
Key = tuple[int, ...]
"""What tells found objects apart under a matching."""

_KEYS: dict[Matching, Callable[[Mask], Key]] = {
    "id": lambda mask: (mask.object_id,),
    "merged": lambda mask: (),
    "best": lambda mask: mask.key,
}


@dataclass(frozen=True)
class ObjectScore:
    object_id: int
    """Its id in the true masks."""
    j: float
    f: float


@dataclass(frozen=True)
class ClipScore:
    """All figures are in percent."""

    video_id: str
    j: float
    f: float
    j_and_f: float
    pixel_error: float
    frames: int
    """How many were scored."""
    missing_frames: int
    """How many of those had no result, and so were scored as empty."""
    matching: Matching
    found_objects: int
    objects: list[ObjectScore]


@dataclass(frozen=True)
class Evaluation:
    """J and F are means over all true objects, and the pixel error over the clips, in percent."""

    j: float
    f: float
    j_and_f: float
    pixel_error: float
    confidence_correlation: float | None
    """Pearson's, between the `confidence` and the J of each scored mask that is not empty."""
    clips: list[ClipScore]
    unscored: dict[str, str] = field(default_factory=dict)
    """Why each other video of the store, or clip of the truth, was left out."""


def evaluate(
    store: str | os.PathLike[str] | Store,
    truth: str | os.PathLike[str],
    *,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """`truth` holds `VIDEO/00000.png`. `progress` is told how many of its clips are done, and of how many."""
    store, folder = Store(store), MaskFolder(truth)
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
            elif scored := _score_clip(video, files, set(given["frames"]), given["named"]):
                clips.append(scored[0])
                confidences += scored[1]
            else:
                unscored[video_id] = "it has no true object, or only prompted, first and last frames"
            if progress:
                progress(len(names) - len(unused), len(names))
    unscored |= dict.fromkeys(unused.values(), "it is not in the store")
    if not clips:
        example = "".join(f" ({name}: {why})" for name, why in list(unscored.items())[:1])
        raise UsageError(f"nothing can be scored{example}; true masks are named like VIDEO/00000.png")
    j, f = _means(score for clip in clips for score in clip.objects)
    error = fmean(clip.pixel_error for clip in clips)
    return Evaluation(j, f, (j + f) / 2, error, _correlation(confidences), clips, unscored)


class _Meeting(NamedTuple):
    """A true object and a found one, on a frame where both are visible."""

    j: float
    f: float
    shared_pixels: int


_APART = _Meeting(0.0, 0.0, 0)
_Box = tuple[int, int, int, int]


def _box(mask: Array) -> _Box:
    """Its edges, with the pixel all round that its boundary may take."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return max(x - 1, 0), max(y - 1, 0), x + width + 1, y + height + 1


def _meet(ours: Array, own: _Box, labels: Array, id_: int, box: _Box, reach: int) -> _Meeting:
    x0, y0, x1, y1 = zip(own, box, strict=True)
    if max(max(x0) - min(x1), max(y0) - min(y1)) > reach:
        return _APART
    both = np.s_[min(y0) : max(y1), min(x0) : max(x1)]
    ours, theirs = ours[both], labels[both] == id_
    return _Meeting(
        jaccard(ours, theirs), boundary_f(ours, theirs, reach), int(np.count_nonzero(ours & theirs))
    )


class _Truth(NamedTuple):
    """A frame's true labels, as runs along its rows."""

    values: Array
    lengths: Array

    @classmethod
    def of(cls, labels: Array) -> "_Truth":
        flat = labels.ravel()
        starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        return cls(flat[starts], np.diff(starts, append=len(flat)).astype(np.int32))


@dataclass
class _Tally:
    """A clip's scored frames, before true and found objects are matched."""

    frames: int = 0
    missing_frames: int = 0
    pixels: int = 0
    object_pixels: int = 0
    true_frames: Counter[int] = field(default_factory=Counter)
    confidences: dict[Key, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    meetings: dict[tuple[int, Key], dict[int, _Meeting]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, number: int, labels: Array, true_ids: list[int], found: dict[Key, list[Mask]]) -> None:
        """Each pair is compared within its boxes, and only if they are near."""
        reach, counted, covered = boundary_reach(*labels.shape), labels != VOID, labels > 0
        boxes = {id_: _box(labels == id_) for id_ in true_ids}
        for key, masks in found.items():
            ours = np.zeros_like(counted)
            for mask in masks:
                rle.paint(ours, mask.patch(), True)
            ours &= counted
            if ours.any():
                covered |= ours
                self.confidences[key][number] = fmean([m.confidence for m in masks], [m.area for m in masks])
                own = _box(ours)
                for id_, box in boxes.items():
                    self.meetings[id_, key][number] = _meet(ours, own, labels, id_, box, reach)
        self.frames += 1
        self.pixels += int(np.count_nonzero(counted))
        self.object_pixels += int(np.count_nonzero(covered))
        self.true_frames.update(true_ids)

    def score(self, id_: int, key: Key | None) -> ObjectScore:
        """A frame scores 1 where neither is visible, and 0 where only one is."""
        met = self.met(id_, key).values()
        neither = self.frames - self.true_frames[id_] - len(self.seen(key)) + len(met)
        j, f = (
            100 * (neither + sum(meeting[measure] for meeting in met)) / self.frames for measure in (0, 1)
        )
        return ObjectScore(id_, j, f)

    def met(self, id_: int, key: Key | None) -> dict[int, _Meeting]:
        return {} if key is None else self.meetings.get((id_, key), {})

    def seen(self, key: Key | None) -> dict[int, float]:
        return {} if key is None else self.confidences.get(key, {})


def _score_clip(
    video: ChosenVideo, files: dict[str, str], prompted: set[int], named: bool
) -> tuple[ClipScore, list[tuple[float, float]]] | None:
    """The score, and the confidence and J of each mask."""
    truth, shape = _read_truth(video, files)
    true_ids = sorted({id_ for frame in truth.values() for id_ in object_ids(frame.values)})
    last = max(*truth, video.record.span.stop - 1)
    numbers = sorted(truth.keys() - prompted - {0, last})
    if not numbers or not true_ids:
        return None
    matching: Matching = "merged" if len(true_ids) == 1 else "best"
    if named and not video.record.discovered and any(id_ in true_ids for _, id_ in video.objects):
        matching = "id"

    tally = _Tally()
    for number, masks in video.on(numbers):
        found = defaultdict(list)
        for mask in masks or ():
            found[_KEYS[matching](mask)].append(mask)
        values, lengths = truth[number]
        tally.add(number, values.repeat(lengths).reshape(shape), object_ids(values), found)
        tally.missing_frames += masks is None

    pairs = _match(tally, true_ids, matching)
    objects = [tally.score(*pair) for pair in pairs]
    j, f = _means(objects)
    right_pixels = sum(meeting.shared_pixels for pair in pairs for meeting in tally.met(*pair).values())
    error = 100 * (tally.object_pixels - right_pixels) / max(tally.pixels, 1)
    counts = tally.frames, tally.missing_frames
    score = ClipScore(
        video.record.video_id, j, f, (j + f) / 2, error, *counts, matching, len(video.objects), objects
    )
    return score, [
        (confidence, tally.met(id_, key).get(number, (0.0,))[0])
        for id_, key in pairs
        for number, confidence in tally.seen(key).items()
    ]


def _read_truth(video: ChosenVideo, files: dict[str, str]) -> tuple[dict[int, _Truth], tuple[int, int]]:
    """The labels of each frame, and the frames' height and width."""
    record, reader = video.record, MaskReader()
    size = (record.width, record.height) if record.width and record.height else None
    truth = {}
    number_of = frame_numbers(record.frame_names) if record.frame_names else last_number
    for name in files:
        number = number_of(name)
        if number is None:
            raise VideoError(f"{files[name]}: no frame of {record.video_id} has this name")
        labels = reader.read(files[name], size)
        size = labels.shape[1], labels.shape[0]
        truth[number] = _Truth.of(labels)
    return truth, labels.shape


def _match(tally: _Tally, true_ids: list[int], matching: Matching) -> list[tuple[int, Key | None]]:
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
