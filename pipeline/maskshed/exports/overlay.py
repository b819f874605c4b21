"""`VIDEO.mp4`: the source with its masks drawn on, as H.264 that browsers play."""

from pathlib import Path

from maskshed.exports.base import Exporter, contained
from maskshed.exports.drawing import draw_masks
from maskshed.exports.movie import H264, Timeline, open_movie
from maskshed.store.selection import ChosenVideo


class Overlay(Exporter):
    def write(self, video: ChosenVideo) -> None:
        span = video.record.span if self.options.whole else video.span
        write_overlay(video, span, self.path(f"{contained(video.name)}.mp4"))


def write_overlay(video: ChosenVideo, span: range, path: Path) -> float:
    """Returns the source's time at which the overlay starts."""
    source = video.source
    timeline = Timeline.of(source, span)
    with open_movie(path, H264, timeline) as movie:
        for (_, masks), picture in zip(video.on(span), source.read(span.start, span.stop), strict=True):
            movie.write(draw_masks(picture, masks or ()))
    return timeline.origin_s
