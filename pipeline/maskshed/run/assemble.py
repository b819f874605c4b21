"""Putting a video's pieces together: backward rows in place of forward ones, in order, with their shots."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from maskshed.run.journal import Journal
from maskshed.run.plan import Plan
from maskshed.store.records import MASKS, Shot
from maskshed.store.work import Committed


def commit(plan: Plan, journals: Sequence[Journal]) -> Committed:
    """Hand a video to the store. `journals` are those of all its shot ranges, in order."""
    checkpoints, video = [journal.checkpoint for journal in journals], plan.video
    bounds = [(shot.start, shot.stop) for checkpoint in checkpoints for shot in checkpoint.shots]
    ends_s = np.append(video.times_s[1:], video.times_s[-1] + 1 / video.fps)
    shots = [
        Shot(number, start, stop - 1, float(video.times_s[start]), float(ends_s[stop - 1]))
        for number, (start, stop) in enumerate(bounds)
    ]
    damaged = [checkpoint.damaged for checkpoint in checkpoints if checkpoint.damaged is not None]
    damage = f"frame {min(damaged)} does not decode" if damaged else None
    error = "; ".join(filter(None, [damage, video.damage]))
    record = replace(
        plan.record,
        status="damaged" if error else "done",
        error=error or None,
        cpu_s=sum(sum(checkpoint.clock.values()) for checkpoint in checkpoints),
    )

    def tables() -> Iterator[pa.Table]:
        # Checked only if the store asks for the rows: a video that is committed already has no checkpoints.
        for journal in journals:
            journal.check_done()
            yield from _merged(journal)

    masks = _numbered(tables(), np.array([start for start, _ in bounds]), plan.first_id)
    return plan.work.commit(record, shots, plan.stored_prompts, masks)


def _merged(journal: Journal) -> Iterator[pa.Table]:
    """The rows by frame and object. Pieces of one direction do not overlap, so few are held at a time."""
    pieces = journal.checkpoint.pieces
    held, backward = MASKS.empty_table(), np.zeros(0, bool)
    for index, piece in enumerate(pieces):
        rows = journal.rows(piece)
        held, backward = (
            pa.concat_tables([held, rows]),
            np.append(backward, np.full(len(rows), piece.backward)),
        )
        frames = held["frame"].to_numpy()
        whole = frames < (pieces[index + 1].first if index + 1 < len(pieces) else np.inf)
        stands = backward | ~np.isin(frames, frames[backward])
        order = np.lexsort((held["object_id"].to_numpy(), frames))
        yield held.take(order[(whole & stands)[order]])
        held, backward = held.filter(~whole), backward[~whole]


def _numbered(tables: Iterable[pa.Table], shot_starts: np.ndarray, first_id: int) -> Iterator[pa.Table]:
    """Sets `shot`, and leaves out the empty rows that come before an unnamed object has appeared."""
    appeared: set[int] = set()
    current = 0
    for table in tables:
        shots = (np.searchsorted(shot_starts, table["frame"].to_numpy(), side="right") - 1).astype(np.int32)
        kept = []
        for shot, object_id, area in zip(
            shots.tolist(), table["object_id"].to_pylist(), table["area"].to_pylist(), strict=True
        ):
            if shot != current:
                current, appeared = shot, set()
            if area:
                appeared.add(object_id)
            kept.append(object_id < first_id or object_id in appeared)
        if any(kept):
            yield table.set_column(MASKS.get_field_index("shot"), "shot", pa.array(shots)).filter(kept)
