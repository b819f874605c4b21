"""Rounds of rollouts on Ray and of gradient descent, and a score on held-out clips."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

import torch

from maskshed.cluster.rollouts import scatter
from maskshed.cluster.start import connect
from maskshed.errors import MaskshedError, UsageError, usage_errors
from maskshed.fitting.footage import MOST_FRAMES, Footage, decode
from maskshed.fitting.learner import Learner
from maskshed.fitting.networks import from_onnx, to_onnx, with_descriptor_cues
from maskshed.fitting.rollout import rollout
from maskshed.fitting.samples import Samples
from maskshed.fitting.scoring import score
from maskshed.prompts.mask_folders import MaskFolder
from maskshed.video.sources import Source, find_sources
from maskshed_stages.core.method import build_method
from maskshed_stages.core.records import Array
from maskshed_stages.features.describer import find_basis
from maskshed_stages.features.picture import prepare
from maskshed_stages.methods.accurate import Accurate
from maskshed_stages.methods.fast import Fast
from maskshed_stages.segmenter.parameters import ROLES, Parameters, shipped

FOLDS = 3
SHARES = {
    "track": (1.0, 1.0, 0.55),
    "seed": (0.3, 0.75, 0.15),
    "find": (0.45, 0.5, 0.27),
    "refine": (0.4, 4.0, 0.03),
}
"""Each network's share of the steps, of the batch size, and of the memory for samples."""
RATE_FROM_SCRATCH, RATE_WITH_NEW_CUES, RATE_OF_ADAPTING = 6e-3, 3e-3, 5e-4
BASIS_FRAMES = 64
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


@dataclass(frozen=True)
class Start:
    method: str
    parameters: Path | None = None
    """In place of the method's shipped ones. Those of `fast` can start `accurate`."""
    weights: Path | None = None

    def settings(self, parameters: Path | None = None) -> dict[str, Path]:
        named = {"parameters": parameters, "weights": self.weights}
        return {name: path.resolve() for name, path in named.items() if path}

    def load(self, from_scratch: bool) -> tuple[Fast, Parameters | None]:
        if from_scratch and self.parameters:
            raise UsageError("give --from-scratch or --parameters to start from, not both")
        with usage_errors():
            method = build_method(self.method, self.settings())
            first = Parameters.read(self.parameters) if self.parameters else None
            method.fetch()
        assert isinstance(method, Fast)
        if first and first.kind not in ("fast", method.kind):
            raise UsageError(f"{self.parameters} holds parameters of {first.kind}: add --method {first.kind}")
        return method, None if from_scratch else first or shipped(method.kind)


@dataclass(frozen=True)
class Outcome:
    held_out: dict[str, float]
    """J&F of each held-out clip."""
    before: dict[str, float]
    """The same with the parameters that the fit began from, if they are this method's."""


def fit(
    inputs: Sequence[str],
    truth: str,
    output: Path,
    start: Start,
    schedule: Schedule,
    fold: int | None,
    cpus: int | None,
    report: Callable[[str], None],
) -> Outcome:
    """Clips are sorted by name, and those whose position modulo `FOLDS` is `fold` are held out."""
    labelled = _labelled(inputs, truth, report)
    held = [i for i in range(len(labelled)) if i % FOLDS == fold]
    if len(held) == len(labelled):
        raise UsageError("the only clip would be held out; give more clips, or --hold-out none")
    if output.is_dir() or not output.parent.is_dir():
        raise UsageError(f"{output}: give a file's name, in a folder that exists")
    method, first = start.load(schedule.from_scratch)
    with tempfile.TemporaryDirectory(prefix="maskshed-fit-") as folder, connect(cpus):
        clips = list(scatter(decode, (), [(*pair, Path(folder, str(i))) for i, pair in enumerate(labelled)]))
        kept = [i for i in range(len(clips)) if i not in held]
        fitted = _descend([clips[i] for i in kept], method, first, schedule, report)
        about = {"fitted_on": [labelled[i][0].name for i in kept], **asdict(schedule)}
        about["started_from"] = first and first.digest
        try:
            output.write_bytes(replace(fitted, about=about).to_bytes())
        except OSError as error:
            raise MaskshedError(f"{output}: {error.strerror}") from None

        def scores(parameters: Path | None) -> dict[str, float]:
            shared = start.method, start.settings(parameters)
            results = zip(held, scatter(score, shared, [(clips[i],) for i in held]), strict=True)
            return {labelled[i][0].name: fmean(objects) for i, objects in results if objects}

        comparable = first and first.kind == method.kind
        return Outcome(scores(output), scores(start.parameters) if comparable else {})


def _labelled(
    inputs: Sequence[str], truth: str, report: Callable[[str], None]
) -> list[tuple[Source, dict[str, str]]]:
    folder, labelled = MaskFolder(truth), []
    for source in sorted(find_sources(inputs, exclude=[truth]), key=lambda source: source.name):
        if len(masks := folder.files(source.video_id, source.name)) > 2:
            labelled.append((source, masks))
        else:
            report(f"{source.video_id} is left out: it has fewer than three true masks")
    if not labelled:
        raise UsageError(f"{truth}: no video has true masks there; they are named like VIDEO/00000.png")
    if (frames := sum(len(masks) for _, masks in labelled)) > MOST_FRAMES:
        raise UsageError(
            f"{frames:,} labelled frames are above the limit of {MOST_FRAMES:,}; give fewer clips"
        )
    return labelled


def _basis(clips: list[Footage], method: Fast, first: Parameters | None) -> Array | None:
    if first and first.kind == method.kind:
        return first.basis
    if not isinstance(method, Accurate):
        return None
    frames = [(clip, time) for clip in clips for time in range(len(clip.centres))]
    chosen = frames[:: math.ceil(len(frames) / BASIS_FRAMES)]
    return find_basis(method.backbone, (prepare(clip.arrays()[0][time]) for clip, time in chosen))


def _descend(
    clips: list[Footage],
    method: Fast,
    first: Parameters | None,
    schedule: Schedule,
    report: Callable[[str], None],
) -> Parameters:
    torch.manual_seed(schedule.seed)
    weights = {role: from_onnx(graph) for role, graph in first.graphs.items()} if first else {}
    top_rate = RATE_OF_ADAPTING if first else RATE_FROM_SCRATCH
    if first and first.kind != method.kind:
        weights, top_rate = (
            {role: with_descriptor_cues(own) for role, own in weights.items()},
            RATE_WITH_NEW_CUES,
        )
    basis = _basis(clips, method, first)
    learners = {
        role: Learner(
            role,
            method.kind,
            weights.get(role),
            math.ceil(schedule.batch * SHARES[role][1]),
            schedule.memory_gb * 1e9 * SHARES[role][2],
        )
        for role in ROLES
    }

    def so_far() -> Parameters:
        graphs = {role: to_onnx(role, method.kind, learner.weights()) for role, learner in learners.items()}
        return Parameters(graphs, {}, basis)

    def roll_out(number: int) -> Iterator[dict[str, Samples]]:
        taught = schedule.from_scratch and number < TAUGHT_ROUNDS
        scenes = [((schedule.seed, number, scene), taught) for scene in range(schedule.scenes)]
        return scatter(
            rollout, (clips, method.with_parameters(so_far())), scenes if number < schedule.rounds else []
        )

    upcoming = roll_out(0)
    for number in range(schedule.rounds):
        current, upcoming = upcoming, roll_out(number + 1)
        for scene in current:
            for role, samples in scene.items():
                learners[role].add(samples)
        rate = top_rate * min((number + 1) / 3, 1, (schedule.rounds - number - 0.7) / (0.6 * schedule.rounds))
        losses = (
            f"{role} {learner.descend(math.ceil(schedule.steps * SHARES[role][0]), rate):.3f}"
            for role, learner in learners.items()
            if learner.has_samples
        )
        report(f"round {number + 1} of {schedule.rounds}, losses: {', '.join(losses)}")
    return so_far()
