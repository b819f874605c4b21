"""Scoring the boxes of visible masks against true tracks, as MOTChallenge does."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from maskshed.api.evaluation.mot_files import Box, TrueFrame, read_truth
from maskshed.api.reader import Store
from maskshed.errors import UsageError


@dataclass(frozen=True)
class TrackingScore:
    """All figures are in percent."""

    video_id: str
    hota: float
    detection_accuracy: float
    association_accuracy: float
    idf1: float
    ghosts: float | None
    """The share of prompted objects' masks that lie before the true object comes or after it goes.

    None unless the prompts had the truth's ids.
    """
    true_objects: int
    found_objects: int
    missing_frames: int
    """How many frames of the truth were not segmented, and so were scored as empty."""


@dataclass(frozen=True)
class TrackingEvaluation:
    """Means over the clips, in percent."""

    hota: float
    detection_accuracy: float
    association_accuracy: float
    idf1: float
    ghosts: float | None
    clips: list[TrackingScore]
    unscored: dict[str, str] = field(default_factory=dict)
    """Why each other video of the store was left out."""


class _Sighting(NamedTuple):
    frame: int
    shot: int
    object_id: int
    prompted: bool
    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def box(self) -> Box:
        return self.x0, self.y0, self.x1, self.y1


def evaluate_tracks(
    store: Store, truth: Mapping[str, str], progress: Callable[[int, int], None] | None = None
) -> TrackingEvaluation:
    """`truth` has the URI of each video's file."""
    clips, unscored = list[TrackingScore](), {}
    for video in store.videos(columns=["video_id", "status", "first_frame", "frames"]).to_pylist():
        video_id, first = video["video_id"], video["first_frame"]
        if video_id not in truth or video["status"] == "skipped":
            unscored[video_id] = "it was skipped" if video_id in truth else "it has no true tracks"
            continue
        rows = store.masks(video_id, where="area > 0", columns=_Sighting._fields).to_pydict()
        found = list(map(_Sighting, *rows.values()))
        clips.append(
            _score(video_id, found, read_truth(truth[video_id]), range(first, first + video["frames"]))
        )
        if progress:
            progress(len(clips), len(truth))
    if not clips:
        raise UsageError("nothing can be scored: the videos that have true tracks were skipped")
    ghosts = [clip.ghosts for clip in clips if clip.ghosts is not None]
    return TrackingEvaluation(
        fmean(clip.hota for clip in clips),
        fmean(clip.detection_accuracy for clip in clips),
        fmean(clip.association_accuracy for clip in clips),
        fmean(clip.idf1 for clip in clips),
        fmean(ghosts) if ghosts else None,
        clips,
        unscored,
    )


def _score(video_id: str, found: list[_Sighting], truth: dict[int, TrueFrame], span: range) -> TrackingScore:
    import motrics  # Scoring masks does without it.

    named = _named_as_in(truth, found)
    tracks: dict[tuple[int, int], int] = {}
    by_frame = defaultdict[int, tuple[list[int], list[Box]]](lambda: ([], []))
    for each in found:
        key = -1 if each.object_id in named else each.shot, each.object_id
        by_frame[each.frame][0].append(tracks.setdefault(key, len(tracks)))
        by_frame[each.frame][1].append(each.box)
    aligned = motrics.preprocess_motchallenge(dict(truth), by_frame)
    hota, identity = motrics.compute_hota(*aligned), motrics.compute_identity(*aligned)
    return TrackingScore(
        video_id,
        100 * hota.hota,
        100 * hota.deta,
        100 * hota.assa,
        100 * identity.idf1,
        _ghosts([each for each in found if each.object_id in named], truth),
        true_objects=len(set().union(*aligned[0])),
        found_objects=len(tracks),
        missing_frames=sum(number not in span for number in truth),
    )


def _named_as_in(truth: dict[int, TrueFrame], found: list[_Sighting]) -> set[int]:
    """The prompted ids, if they are the truth's: nine in ten prompted masks touch their id's true box."""
    boxes = {
        (n, id_): box for n, frame in truth.items() for id_, box in zip(frame.ids, frame.boxes, strict=True)
    }

    def touches(each: _Sighting) -> bool:
        x0, y0, x1, y1 = boxes.get((each.frame, each.object_id), (0, 0, 0, 0))
        return each.x0 < x1 and x0 < each.x1 and each.y0 < y1 and y0 < each.y1

    prompted = [each for each in found if each.prompted]
    return (
        {each.object_id for each in prompted} if sum(map(touches, prompted)) >= 0.9 * len(prompted) else set()
    )


def _ghosts(found: list[_Sighting], truth: dict[int, TrueFrame]) -> float | None:
    lives: dict[int, range] = {}
    for number in sorted(truth):
        for id_ in truth[number].ids:
            lives[id_] = range(lives[id_].start if id_ in lives else number, number + 1)
    return 100 * fmean(each.frame not in lives.get(each.object_id, ()) for each in found) if found else None
