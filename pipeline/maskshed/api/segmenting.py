"""`maskshed.segment`: check what was asked for, take the store, and choose where to run."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from maskshed.api.reader import Store
from maskshed.errors import UsageError, usage_errors
from maskshed.io import files
from maskshed.io.files import Location
from maskshed.io.written import MARKER
from maskshed.prompts.prompt_set import open_prompts
from maskshed.run.adding import as_stored
from maskshed.run.executor import Executor
from maskshed.run.ignore import read_ignore
from maskshed.run.in_process import CRASH_NOTE, InProcessExecutor
from maskshed.run.job import Choices, Job, Tuning
from maskshed.run.paths import SharedPaths
from maskshed.run.progress import RunProgress
from maskshed.run.schedule import Schedule
from maskshed.store.files import Folder
from maskshed.store.guard import remember_inputs
from maskshed.store.writer import StoreWriter
from maskshed.video.manifests import read_manifest
from maskshed.video.moments import Moment, parse_moment
from maskshed.video.sources import Source, find_sources
from maskshed_stages.core.method import DEFAULT_METHOD, Method, build_method

SAMPLED_PATHS = 8
"""How many of the inputs each node of a cluster is asked to see."""
CORRECTION_FRAMES = 2000
"""A correction does its whole video again. From this length on, Ray's other CPUs repay its start."""


def segment(
    inputs: Location | Sequence[Location] | None,
    store: Location,
    *,
    manifest: Location | None = None,
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
    parameters: Location | None = None,
    weights: Location | None = None,
    start: int | str | None = None,
    end: int | str | None = None,
    prompts: Location | None = None,
    mask: Any = None,
    box: Any = None,
    point: Any = None,
    at: int | str | None = None,
    box_format: str = "xyxy",
    min_score: float | None = None,
    discover: bool = False,
    ignore: Any = None,
    min_area: int | None = None,
    one_shot: bool = False,
    add: bool = False,
    overwrite: bool = False,
    afresh: bool = False,
    cpus: int | None = None,
    address: str | None = None,
    on_progress: Callable[[RunProgress], None] | None = None,
    tuning: Tuning | None = None,
) -> Store:
    """Segment videos into a store, and return it. The arguments are the options of `maskshed segment`.

    `inputs` are files, folders, globs or URLs, or None beside a `manifest`. `box`, `point` and `ignore` take
    one or a list, as tuples or as text; `mask` and `ignore` take arrays too. `settings` are the method's.
    `on_progress` is called twice a second, and once more at the end.

    A video that fails is logged and recorded in `videos`, and the others go on. `UsageError` is raised for
    wrong arguments and, once the others are done, for videos stored with other settings, prompts or bytes.
    """
    if add and afresh:
        raise UsageError("--add keeps a video's stored prompts and --afresh drops them: give one of the two")
    for name, value, least in ("--cpus", cpus, 1), ("--min-area", min_area, 0):
        if value is not None and value < least:
            raise UsageError(f"{name} must be at least {least}")
    places = _listed(inputs)
    if bool(places) == (manifest is not None):
        raise UsageError("give videos or a --manifest" + (", not both" if places else ""))
    prompt_set = open_prompts(
        prompts,
        mask=mask,
        boxes=_listed(box),
        points=_listed(point),
        at=at,
        box_format=box_format,
        min_score=min_score,
    )
    sources = find_sources(places, exclude=(store, prompts)) if manifest is None else read_manifest(manifest)
    named = {"parameters": parameters, "weights": weights}
    settings = {**(settings or {}), **{name: os.fspath(path) for name, path in named.items() if path}}
    choices = Choices(method, settings, one_shot, min_area, read_ignore(_listed(ignore)))
    if add:
        sources, choices = as_stored(store, sources, choices)
    discover = discover or prompt_set is None
    job = Job(choices, _method(choices), discover, add, overwrite or afresh, tuning or Tuning(), afresh)
    _check_options(job, prompted=prompt_set is not None)
    first, last = _range(start, end)
    if prompt_set:
        prompt_set.check_videos(sources)
    with usage_errors():
        job.method.fetch()
    progress = RunProgress()
    progress.count(sources)
    ranged = (replace(s, start=s.start or first, end=s.end or last) for s in sources)

    with StoreWriter(store) as writer:
        remember_inputs(writer.folder, [prompts, mask, manifest, parameters, *_listed(ignore)])
        schedule = Schedule(job, ranged, prompt_set, writer, progress)

        def on_tick() -> None:
            schedule.take_stock()
            if on_progress:
                on_progress(progress)

        paths = _shared_paths(store, [*places, prompts, mask], sources)
        for executor in _executors(job, schedule, writer.folder, paths, cpus, address):
            executor.run(job, schedule, on_tick)
        progress.videos_total = progress.videos.total()
        on_tick()
    if progress.refusals:
        more = progress.videos["refused"] - len(progress.refusals)
        raise UsageError(
            "\n".join(["refused " + line for line in progress.refusals] + [f"and {more} more"] * (more > 0))
        )
    return Store(store)


def _executors(
    job: Job, schedule: Schedule, store: Folder, paths: SharedPaths, cpus: int | None, address: str | None
) -> Iterator[Executor]:
    """One short video, or a correction, is done in this process. Whatever is left goes to Ray."""
    has_ray = (
        address or os.environ.get("RAY_ADDRESS") or getattr(sys.modules.get("ray"), "is_initialized", bool)()
    )
    if not has_ray and not schedule.is_collection:
        yield InProcessExecutor(store, CORRECTION_FRAMES if job.add else job.tuning.short_frames)
    if schedule.has_work:
        from maskshed.cluster.driver import RayExecutor  # Importing Ray takes as long as a short video.

        yield RayExecutor(paths, cpus, address)
        if not schedule.progress.videos["failed"]:
            store.remove(CRASH_NOTE)


def _listed(value: Any) -> list[Any]:
    """One thing or several, where one thing may itself be a tuple of numbers."""
    if value is None:
        return []
    if isinstance(value, str | os.PathLike) or not isinstance(value, Iterable):
        return [value]
    if hasattr(value, "shape"):
        return list(value) if len(value.shape) == 2 and value.shape[1] <= 4 else [value]
    items = list(value)
    return [value] if items and isinstance(items[0], Real) else items


def _range(start: int | str | None, end: int | str | None) -> tuple[Moment | None, Moment | None]:
    first, last = (None if moment is None else parse_moment(moment) for moment in (start, end))
    for low, high in [(first.frame, last.frame), (first.seconds, last.seconds)] if first and last else []:
        if low is not None and high is not None and high <= low:
            raise UsageError(f"--end {end} must lie after --start {start}")
    return first, last


def _method(choices: Choices) -> Method:
    with usage_errors():
        return build_method(choices.method or DEFAULT_METHOD, choices.settings)


def _check_options(job: Job, prompted: bool) -> None:
    if job.add and not prompted:
        raise UsageError("--add needs the prompts to add")
    if job.discover and not job.method.can_search:
        raise UsageError(
            f"{job.method_name} cannot find objects by itself: give --prompts, --mask, --box or --point"
            if not prompted
            else f"{job.method_name} cannot --discover objects"
        )
    if (
        (job.choices.min_area is not None or job.choices.ignore.as_setting())
        and not job.discover
        and not job.add
    ):
        raise UsageError(
            "--ignore and --min-area limit what is discovered: add --discover, or give no prompt"
        )


def _shared_paths(store: Location, inputs: list[Any], sources: Iterable[Source]) -> SharedPaths:
    """The store's marker stands for the store, since a node may have an empty folder of the same name."""
    named = [place for place in inputs if isinstance(place, str | os.PathLike)][:SAMPLED_PATHS]
    sampled = [source.uri for source in itertools.islice(sources, SAMPLED_PATHS)]
    return SharedPaths.among([*named, *sampled, files.child(files.absolute(store), MARKER)])
