"""Finding where shots end: at cuts, and in fades and dissolves.

A false cut loses a prompted object, so a cut has to pass three tests, each dearer than the last:

1. the picture changes much more than it does between the frames nearby;
2. it does not change back within a few frames, as it does after a flash;
3. optical flow cannot explain the change, nor can a change of brightness.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from maskshed_stages.core.records import Array
from maskshed_stages.features.thumbnail import Thumbnail, are_alike
from maskshed_stages.features.transitions import SPANS, ends_dissolve, ends_fade

NEARBY = 7
"""The frames on either side of a cut that are looked at."""
SETTLING = 24
"""A transition is recognised on many of its frames. It ends a shot at the first after this many with none."""
CONTEXT = max(SPANS) + SETTLING
"""Whether frame t starts a shot depends on frames t - CONTEXT to t + NEARBY - 1 alone."""

LEAST_CHANGE = 4.0
"""In mean levels of 255."""
LEAST_JUMP = 1.3
"""The change, over the second largest nearby. Repeated frames would drag down a mean or a median."""
CLEAR_JUMP = 3.0
"""Below this, the frames nearby are in fast motion."""
RETURN = 0.65
"""A picture has come back when it differs from the old one by less than this share of the change."""


def mark_cuts(frames: Iterable[Array]) -> Iterator[tuple[Array, bool]]:
    """Each RGB frame, and whether it starts a new shot. It holds only `NEARBY` whole frames."""
    before: deque[Thumbnail] = deque(maxlen=max(SPANS))
    coming: deque[tuple[Array, Thumbnail]] = deque()
    in_transition: deque[bool] = deque(maxlen=SETTLING)
    last = None
    for frame in itertools.chain(frames, [None] * (NEARBY - 1)):
        if frame is not None:
            last = Thumbnail(frame, last)
            coming.append((frame, last))
        if len(coming) == NEARBY or (frame is None and coming):
            behind, ahead = list(before), [thumbnail for _, thumbnail in coming]
            is_cut = bool(behind) and _is_cut(behind[-NEARBY:], ahead)
            is_gradual = bool(behind) and (ends_fade(behind, ahead) or ends_dissolve(behind, ahead))
            starts_shot = is_cut or (is_gradual and not any(in_transition))
            current, thumbnail = coming.popleft()
            before.append(thumbnail)
            in_transition.append(is_gradual)
            yield current, starts_shot


def _is_cut(before: Sequence[Thumbnail], after: Sequence[Thumbnail]) -> bool:
    old, new = before[-1], after[0]
    nearby = sorted([0, 0, *(thumbnail.change for thumbnail in (*before[1:], *after[1:]))])
    if new.change < max(LEAST_CHANGE, LEAST_JUMP * nearby[-2]) or old.is_glare or new.is_glare:
        return False
    across = [(old, later) for later in after] + [(earlier, new) for earlier in before[:-1]]
    if any(first.distance(second) < RETURN * new.change for first, second in across):
        return False
    in_fast_motion = new.change < CLEAR_JUMP * nearby[-2]
    return not any(are_alike(first, second, in_fast_motion) for first, second in across)
