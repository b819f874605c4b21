"""A stretch's results so far, and the checkpoint from which it goes on.

Results stay in memory until a checkpoint is due, so a short video writes nothing before it is whole. A
piece's name says which frames it holds, so even a worker given up for dead can only write what is true.
"""

import bisect
from dataclasses import dataclass, field

import pyarrow as pa

from maskshed.run.clock import Clock
from maskshed.run.codec import Codec
from maskshed.run.stages import TRACES, Finished, Memory, Trace
from maskshed.store.files import StoreError
from maskshed.store.work import UNFINISHED, VideoWork

Piece = tuple[int, int, bool]
"""The first and last frame of some results, and whether a backward pass gave them."""


@dataclass
class Checkpoint:
    start: int | None
    """The first frame of the shot at work. None while the stretch's first cut is being sought."""
    position: int
    """The next frame of the pass at work."""
    stop: int | None = None
    """The shot's end, which is known once its forward pass is over."""
    memory: Memory = field(default_factory=Memory)
    returns: tuple[tuple[int, int, int], ...] = ()
    """The backward passes to come: the lowest frame of each, its lowest prompt, and its first frame."""
    shots: list[tuple[int, int]] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    damaged: int | None = None
    """The first frame that did not decode."""
    clock: Clock = field(default_factory=Clock)

    def __post_init__(self) -> None:
        self.shots, self.pieces, self.clock = list(self.shots), list(self.pieces), Clock(self.clock)


_CODEC = Codec(Checkpoint, Memory)


class Journal:
    def __init__(self, work: VideoWork, starts: range, at_cut: bool) -> None:
        """`at_cut` says that a shot is known to begin on the first frame of `starts`."""
        self._work, self._name = work, f"{starts.start}-{starts.stop}.checkpoint"
        saved = work.read_bytes(self._name)
        fresh = Checkpoint(starts.start if at_cut else None, starts.start)
        self.checkpoint: Checkpoint = fresh if saved is None else _CODEC.decode(saved)
        self._open: list[Finished] = []
        self._unsaved: dict[Piece, tuple[pa.Table, dict[int, bytes]]] = {}
        self._traces: tuple[range, dict[int, bytes]] = range(0), {}

    def add(self, finished: Finished) -> None:
        if len(finished.rows) or finished.traces:
            self._open.append(finished)

    def close_piece(self) -> None:
        """Called at the end of each pass, so that a piece holds one pass's results."""
        if self._open:
            first = min(finished.numbers[0] for finished in self._open)
            last = max(finished.numbers[-1] for finished in self._open)
            piece = first, last, self.checkpoint.stop is not None
            rows = pa.concat_tables(finished.rows for finished in self._open).combine_chunks()
            traces = {number: trace for finished in self._open for number, trace in finished.traces.items()}
            self._unsaved[piece], self._open = (rows, traces), []
            bisect.insort(self.checkpoint.pieces, piece)

    def save(self) -> None:
        self.close_piece()
        for piece, content in self._unsaved.items():
            self._work.write_bytes(_file_name(piece), _CODEC.encode(content))
        self._unsaved.clear()
        self._work.write_bytes(self._name, _CODEC.encode(self.checkpoint))

    def rows(self, piece: Piece) -> pa.Table:
        return self._read(piece)[0]

    def trace(self, number: int) -> Trace | None:
        """What the forward pass left for a frame. Ask in falling order."""
        if number not in self._traces[0]:
            pieces = self.checkpoint.pieces
            below = (pieces[index] for index in reversed(range(bisect.bisect(pieces, (number + 1,)))))
            piece = next((piece for piece in below if not piece[2]), None)
            if piece is None:
                self._traces = range(number + 1), {}
            else:
                self._traces = range(piece[0], number + 1), self._read(piece)[1]
        trace = self._traces[1].get(number)
        return None if trace is None else TRACES.decode(trace)

    def _read(self, piece: Piece) -> tuple[pa.Table, dict[int, bytes]]:
        if piece in self._unsaved:
            return self._unsaved[piece]
        data = self._work.read_bytes(_file_name(piece))
        if data is None:
            raise lost_checkpoint(self._work)
        return _CODEC.decode(data)


def lost_checkpoint(work: VideoWork) -> StoreError:
    return StoreError(
        f"a checkpoint of {work.video_id} has lost a file; "
        f"delete {work.folder.location}/{UNFINISHED} and run again"
    )


def _file_name(piece: Piece) -> str:
    first, last, backward = piece
    return f"{first}-{last}.{'backward' if backward else 'forward'}"
