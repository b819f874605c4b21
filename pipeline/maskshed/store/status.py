"""What a store holds, and what a run is doing to it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from maskshed.store.damage import find_damage, lost_by
from maskshed.store.files import Folder
from maskshed.store.lease import Heartbeat, live_run
from maskshed.store.records import SEGMENTED
from maskshed.store.sql import Connection, quoted, session
from maskshed.store.work import count_unfinished


@dataclass(frozen=True)
class Problem:
    video_id: str
    status: str
    error: str | None


@dataclass(frozen=True)
class Run:
    host: str
    pid: int
    elapsed_s: float
    videos_finished: int
    videos_total: int | None
    frames_done: int
    frames_per_s: float
    running: dict[str, tuple[int, int]]
    """For each video at work, its frames done and in all."""


@dataclass(frozen=True)
class StoreStatus:
    location: str
    videos: dict[str, int]
    """How many have each status, with those that a run has finished and not yet published."""
    frames: int
    objects: int
    masks: int
    cpu_s: float
    problems: list[Problem]
    """The failed and the damaged videos."""
    run: Run | None
    unfinished: int
    """With no run going on: how many videos have checkpoints that a run would go on from."""
    damage: dict[str, str]
    """What is wrong with each damaged file. The videos that have lost rows by it count as failed."""


def status(folder: Folder) -> StoreStatus:
    beat = live_run(folder)
    unpublished = beat.unpublished if beat else {}
    waiting = ", ".join(["NULL", *map(quoted, unpublished)])
    damage = find_damage(folder)
    queries = (
        "SELECT status, count(*) FROM kept GROUP BY ALL",
        f"SELECT sum(frames), sum(objects), sum(masks), sum(cpu_s) FROM kept WHERE status IN {SEGMENTED}",
        "SELECT video_id, status, error FROM kept WHERE status IN ('failed', 'damaged')",
        f"SELECT video_id, status FROM kept WHERE video_id IN ({waiting})",
    )

    def ask(db: Connection) -> list[list[Any]]:
        db.execute(f"CREATE VIEW kept AS {_with_losses(damage)}")
        return [db.sql(query).fetchall() for query in queries]

    with session(folder, ask, "FROM videos", damaged=damage) as answers:
        counts, (totals,), troubled, stored = answers
    videos, earlier = Counter(dict(counts)), dict(stored)
    problems = {row[0]: Problem(*row) for row in troubled}
    for video_id, (state, error) in unpublished.items():
        if state in SEGMENTED or earlier.get(video_id) not in SEGMENTED:
            videos.update([state])
            videos.subtract([earlier.get(video_id)])
            problems.pop(video_id, None)
        if state in ("failed", "damaged"):
            problems[video_id] = Problem(video_id, state, error)
    frames, objects, masks, cpu_s = (total or 0 for total in totals)
    return StoreStatus(
        folder.location,
        {state: videos[state] for state in ("done", "damaged", "failed", "skipped")},
        frames,
        objects,
        masks,
        cpu_s,
        [problems[video_id] for video_id in sorted(problems)],
        _run(beat) if beat else None,
        0 if beat else count_unfinished(folder, apart_from=problems),
        damage,
    )


def _with_losses(damage: dict[str, str]) -> str:
    """The SQL for `videos` as it will be once a run has met this damage."""
    cases = ["WHEN false THEN ''"]
    for file in sorted({name.partition("/")[2] for name in damage}):
        for prompted in True, False:
            if error := lost_by(file, prompted, damage):
                case = f"file = {quoted(file)} AND (prompts_fingerprint IS NOT NULL) = {prompted}"
                cases.append(f"WHEN {case} THEN {quoted(error)}")
    return f"""
        SELECT * REPLACE (if(loss IS NULL, status, 'failed') AS status, coalesce(loss, error) AS error)
        FROM (SELECT *, CASE {" ".join(cases)} END AS loss FROM videos)
    """


def _run(beat: Heartbeat) -> Run:
    elapsed_s, progress = beat.time - beat.started, beat.progress
    speed = progress.frames_done / elapsed_s if elapsed_s > 0 else 0.0
    return Run(
        beat.host,
        beat.pid,
        elapsed_s,
        beat.finished,
        progress.videos_total,
        progress.frames_done,
        speed,
        progress.running,
    )
