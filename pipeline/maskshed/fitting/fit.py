"""Rounds of rollouts on Ray and of gradient descent, and a score on held-out clips."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from maskshed.cluster.rollouts import scatter
from maskshed.cluster.start import connect
from maskshed.errors import MaskshedError, UsageError, usage_errors
from maskshed.fitting.footage import MOST_FRAMES, Footage, decode, decode_still
from maskshed.fitting.learner import Learner
from maskshed.fitting.library import Library
from maskshed.fitting.networks import load, new_network, to_onnx
from maskshed.fitting.rollout import rollout
from maskshed.fitting.samples import Sample
from maskshed.fitting.scoring import score
from maskshed.prompts.mask_folders import MaskFolder
from maskshed.store.guard import Guard
from maskshed.video.sources import Source, find_sources
from maskshed_stages.core.method import build_method
from maskshed_stages.core.records import Array
from maskshed_stages.features.describer import find_basis
from maskshed_stages.features.picture import prepare
from maskshed_stages.methods.fitted import FittedMethod
from maskshed_stages.segmenter.layout import cue_names
from maskshed_stages.segmenter.parameters import ROLES, Parameters, shipped

Labelled = tuple[Source, dict[str, str]]
"""A clip, and its true masks' URIs by file name."""

FOLDS = 3
SHARES = {
    "track": (1.0, 1.0, 0.53),
    "seed": (0.35, 0.75, 0.15),
    "find": (0.5, 0.85, 0.3),
    "refine": (0.15, 1.5, 0.02),
}
"""Each network's share of the steps, of the batch size, and of the memory for samples."""
RATE_FROM_SCRATCH, RATE_WITH_NEW_CUES, RATE_OF_ADAPTING = 6e-3, 3e-3, 5e-4
BASIS_FRAMES = 64
FIRST_ROUND = 2
TAUGHT_ROUNDS = 2
"""Rollouts run one round ahead of the descent, so new networks are of no use in the first two."""


@dataclass(frozen=True)
class Schedule:
    rounds: int
    scenes: int
    """Rolled out in each round."""
    steps: int
    """Of descent in each round."""
    batch: int
    memory_gb: float
    seed: int
    from_scratch: bool
    rate: float | None = None
    """The highest rate of descent. By default it depends on how much there is to learn."""


@dataclass(frozen=True)
class Start:
    method: str
    parameters: Path | None = None
    """In place of the method's shipped ones. Those of `fast` can start `accurate`."""
    weights: Path | None = None

    def load(self, from_scratch: bool) -> tuple[FittedMethod, Parameters | None]:
        if from_scratch and self.parameters:
            raise UsageError("give --from-scratch or --parameters to start from, not both")
        with usage_errors():
            method = build_method(self.method, {"weights": self.weights} if self.weights else {})
            first = Parameters.read(self.parameters) if self.parameters else None
            method.fetch()
        assert isinstance(method, FittedMethod)
        if first and first.kind not in ("fast", method.kind):
            raise UsageError(f"{self.parameters} holds parameters of {first.kind}: add --method {first.kind}")
        return method, None if from_scratch else first or shipped(method.kind)


@dataclass(frozen=True)
class Outcome:
    held_out: dict[str, float]
    """J&F of each held-out clip."""
    before: dict[str, float]
    """The same with the parameters that the fit began from, if they are this method's."""


@dataclass(frozen=True)
class Data:
    inputs: Sequence[str]
    truth: str
    """A folder of masks with ids."""
    foreground: str | None = None
    """A folder of masks with none, for the inputs that a fixed camera took."""
    stills: Path | None = None


def fit(
    data: Data,
    output: Path,
    start: Start,
    schedule: Schedule,
    fold: int | None,
    cpus: int | None,
    report: Callable[[str], None],
) -> Outcome:
    """Each kind of clip is sorted by name, and those whose position modulo `FOLDS` is `fold` are held out.

    The file is written after every round, so a fit that is stopped can go on from it.
    """
    with_ids, without = _labelled(data, report)
    kept, fixed = (
        [clip for i, clip in enumerate(clips) if i % FOLDS != fold] for clips in (with_ids, without)
    )
    held, stills = [clip for clip in with_ids if clip not in kept], _stills(data.stills)
    if not kept:
        raise UsageError("the only clip would be held out; give more clips, or --hold-out none")
    if (frames := len(stills) + sum(len(masks) for _, masks in with_ids + fixed)) > MOST_FRAMES:
        raise UsageError(
            f"{frames:,} labelled frames are above the limit of {MOST_FRAMES:,}; give fewer clips"
        )
    if output.is_dir() or not output.parent.is_dir():
        raise UsageError(f"{output}: give a file's name, in a folder that exists")
    Guard(inputs=[*data.inputs, data.truth, data.foreground, data.stills]).check(output)
    method, first = start.load(schedule.from_scratch)
    about = {
        "fitted_on": [source.name for source, _ in kept + fixed],
        "stills": len(stills),
        **asdict(schedule),
    }
    about["started_from"] = first and first.digest
    with tempfile.TemporaryDirectory(prefix="maskshed-fit-") as folder, connect(cpus):
        paths = (Path(folder, str(number)) for number in itertools.count())

        def decoded(
            function: Callable[..., Footage], each: Sequence[tuple[Any, ...]], *more: Any
        ) -> tuple[Footage, ...]:
            return tuple(scatter(function, (), [(*one, *more, next(paths)) for one in each]))

        library = Library(
            decoded(decode, kept, True), decoded(decode, fixed, False), decoded(decode_still, stills)
        )
        for number, (fitted, losses) in enumerate(descend(library, method, first, schedule), 1):
            try:
                output.write_bytes(replace(fitted, about=about).to_bytes())
            except OSError as error:
                raise MaskshedError(f"{output}: {error.strerror}") from None
            report(
                f"round {number} of {schedule.rounds}, losses: "
                + ", ".join(f"{role} {loss:.3f}" for role, loss in losses.items())
            )
        unseen = [(clip,) for clip in decoded(decode, held, True)]

        def scores(parameters: Parameters) -> dict[str, float]:
            shared = (FittedMethod(parameters, method.backbone),)
            results = zip(held, scatter(score, shared, unseen), strict=True)
            return {source.name: fmean(objects) for (source, _), objects in results if objects}

        return Outcome(scores(fitted), scores(first) if first and first.kind == method.kind else {})


def _labelled(data: Data, report: Callable[[str], None]) -> tuple[list[Labelled], list[Labelled]]:
    """The clips whose masks have ids, and those whose masks have none."""
    places, labelled = [data.truth, *filter(None, [data.foreground])], (list[Labelled](), list[Labelled]())
    folders = [MaskFolder(place) for place in places]
    for source in sorted(
        find_sources(data.inputs, exclude=[*places, data.stills]), key=lambda source: source.name
    ):
        for folder, clips in zip(folders, labelled, strict=False):
            if len(masks := folder.files(source.video_id, source.name)) > 2:
                clips.append((source, masks))
                break
        else:
            report(f"{source.video_id} is left out: it has fewer than three true masks")
    for place, clips in zip(places, labelled, strict=False):
        if not clips:
            raise UsageError(f"{place}: no video has true masks there; they are named like VIDEO/00000.png")
    return labelled


def _stills(folder: Path | None) -> list[tuple[str, str]]:
    """Each image with its mask."""
    if not folder:
        return []
    images, masks = (
        {path.stem: str(path) for path in sorted(folder.glob(f"{part}/[!.]*"))}
        for part in ("images", "masks")
    )
    if not (pairs := [(image, masks[name]) for name, image in images.items() if name in masks]):
        raise UsageError(f"{folder} must hold images/NAME.jpg and masks/NAME.png")
    return pairs


def _basis(clips: Sequence[Footage], method: FittedMethod, first: Parameters | None) -> Array | None:
    if first and first.kind == method.kind:
        return first.basis
    if not method.backbone:
        return None
    frames = [(clip, time) for clip in clips for time in range(clip.length)]
    chosen = frames[:: math.ceil(len(frames) / BASIS_FRAMES)]
    return find_basis(method.backbone, (prepare(clip.arrays()[0][time]) for clip, time in chosen))


def descend(
    library: Library, method: FittedMethod, first: Parameters | None, schedule: Schedule
) -> Iterator[tuple[Parameters, dict[str, float]]]:
    """The parameters and each network's loss, after each round."""
    torch.manual_seed(schedule.seed)
    cues, basis = (
        {role: cue_names(role, method.kind) for role in ROLES},
        _basis(library.clips + library.fixed, method, first),
    )
    top_rate = (
        RATE_FROM_SCRATCH if not first else RATE_OF_ADAPTING if first.cues == cues else RATE_WITH_NEW_CUES
    )
    learners = {}
    for role, (_, batch, memory) in SHARES.items():
        network = new_network(cues[role])
        if first:
            load(network, cues[role], first.graphs[role], first.cues[role])
        learners[role] = Learner(
            network,
            cues[role],
            math.ceil(schedule.batch * batch),
            schedule.memory_gb * 1e9 * memory,
            schedule.seed,
        )

    def so_far() -> Parameters:
        return Parameters(
            {role: to_onnx(learners[role].network, cues[role]) for role in ROLES}, cues, {}, basis
        )

    def roll_out(number: int, parameters: Parameters) -> Iterator[dict[str, list[Sample]]]:
        taught = schedule.from_scratch and number < TAUGHT_ROUNDS
        # The first round has only its own samples to learn from, so it gets more.
        count = schedule.scenes * (1 if number else FIRST_ROUND) * (number < schedule.rounds)
        scenes = [((schedule.seed, number, scene), taught) for scene in range(count)]
        return scatter(rollout, (library, FittedMethod(parameters, method.backbone)), scenes)

    upcoming = roll_out(0, parameters := so_far())
    for number in range(schedule.rounds):
        current, upcoming = upcoming, roll_out(number + 1, parameters)
        for scene in current:
            for role, samples in scene.items():
                learners[role].add(samples)
        rate = (schedule.rate or top_rate) * min(
            (number + 1) / 3, 1, (schedule.rounds - number - 0.7) / (0.6 * schedule.rounds)
        )
        losses = {
            role: learner.descend(math.ceil(schedule.steps * SHARES[role][0]), rate)
            for role, learner in learners.items()
            if learner.samples
        }
        yield (parameters := so_far()), losses
