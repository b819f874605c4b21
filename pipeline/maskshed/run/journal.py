"""A shot range's results so far, and the checkpoint from which it goes on.

Results stay in memory until a checkpoint is due, so a short video writes nothing before it is whole. A
piece's name says which frames it holds, so even a worker given up for dead can only write what is true.
If a file proves to be damaged or missing, the journal says so in the log and starts its range again.
"""

import bisect
import logging
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NoReturn

import pyarrow as pa

from maskshed.run.clock import Clock
from maskshed.run.codec import ChecksumError, Codec
from maskshed.run.engine import Memory, Trace
from maskshed.run.passes import BackwardPass, Phase, Place, first_pass
from maskshed.run.stages import TRACES, Finished
from maskshed.store.files import StoreError
from maskshed.store.work import VideoWork
from maskshed_stages.core.records import Survey

MOST_LOSSES = 3
"""A store that loses a range's files more often than this in one attempt cannot be worked with."""

log = logging.getLogger("maskshed")


class LostWorkError(Exception):
    """A journal has had to start again. Its shot range must be run once more."""


@dataclass(frozen=True, order=True)
class Piece:
    """Some consecutive frames of one pass, whose results share a file."""

    first: int
    last: int
    backward: bool

    @property
    def file_name(self) -> str:
        return f"{self.first}-{self.last}.{'backward' if self.backward else 'forward'}"


@dataclass(frozen=True)
class _Results:
    rows: pa.Table
    traces: dict[int, bytes]


@dataclass
class Checkpoint:
    place: Place
    memory: Memory = field(default_factory=Memory)
    shots: list[range] = field(default_factory=list)
    """Those whose forward pass is over."""
    pieces: list[Piece] = field(default_factory=list)
    damaged: int | None = None
    """The first frame that did not decode."""
    clock: Clock = field(default_factory=Clock)

    def __post_init__(self) -> None:
        self.shots, self.pieces, self.clock = list(self.shots), list(self.pieces), Clock(self.clock)


_CODEC = Codec(Checkpoint, Place, Phase, BackwardPass, Memory, Survey, Piece, _Results)


class Journal:
    def __init__(self, work: VideoWork, starts: range, at_cut: bool) -> None:
        """`at_cut` says that a shot is known to begin on the first frame of `starts`."""
        self._work, self._name = work, f"{starts.start}-{starts.stop}.checkpoint"
        self._first_pass, self._losses = first_pass(starts, at_cut), 0
        self.checkpoint = Checkpoint(self._first_pass)
        self._open: list[Finished] = []
        self._unsaved: dict[Piece, _Results] = {}
        self._traces: tuple[range, dict[int, bytes]] = range(0), {}
        try:
            if (saved := work.read_bytes(self._name)) is not None:
                self.checkpoint = _CODEC.decode(saved)
        except ChecksumError:
            self._start_again(f"{self._name} is damaged, or from another version")

    def add(self, finished: Finished) -> None:
        if len(finished.rows) or finished.traces:
            self._open.append(finished)

    def close_piece(self) -> None:
        """Called at the end of each pass, so that a piece holds one pass's results."""
        if self._open:
            first = min(finished.numbers[0] for finished in self._open)
            last = max(finished.numbers[-1] for finished in self._open)
            piece = Piece(first, last, self.checkpoint.place.phase is Phase.BACKWARD)
            rows = pa.concat_tables(finished.rows for finished in self._open).combine_chunks()
            traces = {number: trace for finished in self._open for number, trace in finished.traces.items()}
            self._unsaved[piece], self._open = _Results(rows, traces), []
            bisect.insort(self.checkpoint.pieces, piece)

    def save(self) -> None:
        self.close_piece()
        for piece, results in self._unsaved.items():
            self._work.write_bytes(piece.file_name, _CODEC.encode(results))
        self._unsaved.clear()
        self._work.write_bytes(self._name, _CODEC.encode(self.checkpoint))

    def check_done(self) -> None:
        """For a range that was done earlier. Raises `LostWorkError` if its checkpoint does not say so."""
        if self.checkpoint.place.phase is not Phase.DONE:
            if self._losses:
                raise LostWorkError
            self._lose(f"{self._name} is missing")

    def rows(self, piece: Piece) -> pa.Table:
        return self._read(piece).rows

    def trace(self, number: int) -> Trace | None:
        """What the forward pass left for a frame. Ask in falling order."""
        if number not in self._traces[0]:
            pieces = self.checkpoint.pieces
            below = reversed(range(bisect.bisect(pieces, number, key=attrgetter("first"))))
            piece = next((pieces[index] for index in below if not pieces[index].backward), None)
            if piece is None:
                self._traces = range(number + 1), {}
            else:
                self._traces = range(piece.first, number + 1), self._read(piece).traces
        trace = self._traces[1].get(number)
        return None if trace is None else TRACES.decode(trace)

    def _read(self, piece: Piece) -> _Results:
        if piece in self._unsaved:
            return self._unsaved[piece]
        if (data := self._work.read_bytes(piece.file_name)) is None:
            self._lose(f"{piece.file_name} is missing")
        try:
            return _CODEC.decode(data)
        except ChecksumError:
            self._lose(f"{piece.file_name} is damaged")

    def _lose(self, damage: str) -> NoReturn:
        self._start_again(damage)
        raise LostWorkError

    def _start_again(self, damage: str) -> None:
        work, at = self._work, self.checkpoint
        self._losses += 1
        if self._losses > MOST_LOSSES:
            raise StoreError(
                f"the store {work.folder.location} does not keep what is written to it: "
                f"the work file {damage}, after {MOST_LOSSES} others of {work.video_id}"
            )
        log.warning("%s: the work file %s; doing its frames again", work.video_id, damage)
        at.place, at.memory, at.shots, at.pieces = self._first_pass, Memory(), [], []
        self._open, self._unsaved, self._traces = [], {}, (range(0), {})
