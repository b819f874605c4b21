from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import maskshed
from clips import number_of, numbered_frames, write_video
from maskshed.exports.drawing import colour_of
from maskshed.video.opening import index_video
from stores import squares, write_store

TIMES_MS = [0, 40, 80, 300, 333, 900, 940, 980]


def export(tmp_path, source, labels, format, **options):
    store = write_store(tmp_path / "store", {"a.mp4": labels}, source=str(source))
    assert not maskshed.export(store, tmp_path / "out", format, **options).failures
    return tmp_path / "out"


def flat(frames, colour=(200, 60, 30), size=(64, 48)):
    return np.full((frames, size[1], size[0], 3), colour, np.uint8)


@pytest.mark.parametrize(("where", "first"), [(None, 0), ("frame >= 3", 3)])
def test_overlay_keeps_order_timing_and_pixel_shape(tmp_path, where, first):
    frames = numbered_frames(8, (129, 97))
    source = write_video(tmp_path / "a.mp4", frames, times_ms=TIMES_MS, pixel_aspect=Fraction(4, 3))
    labels = np.zeros((8, 97, 129), np.uint8)
    labels[:, 60:90, 20:60] = 1
    path = export(tmp_path, source, labels, "overlay", where=where) / "a.mp4"
    overlay = index_video(path)
    assert (overlay.width, overlay.height, overlay.pixel_aspect) == (130, 98, Fraction(4, 3))
    assert overlay.times_s * 1000 == pytest.approx(np.array(TIMES_MS[first:]) - TIMES_MS[first])
    assert [number_of(frame) for frame in overlay.read()] == list(range(first, 8))
    with av.open(path) as container:
        decoder = container.streams.video[0].codec_context
        assert (decoder.name, decoder.pix_fmt, decoder.profile) == ("h264", "yuv420p", "High")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_overlay_is_upright_and_keeps_colours(tmp_path):
    source = write_video(tmp_path / "a.mp4", flat(4, size=(48, 64)), rotation=90)
    frames = np.array(list(index_video(export(tmp_path, source, squares(), "overlay") / "a.mp4").read()))
    assert frames.shape == (4, 48, 64, 3)
    assert np.abs(frames[:, 44, 58] - [200, 60, 30]).max() < 8
    assert (
        np.abs(frames[:, 35, 30] - (0.6 * np.array([200, 60, 30]) + 0.4 * np.array(colour_of(2)))).max() < 20
    )


def test_cutout_pngs_are_soft_and_hide_the_rest(tmp_path):
    out = export(tmp_path, write_video(tmp_path / "a.mp4", flat(4)), squares(), "cutout")
    picture = np.asarray(Image.open(out / "a/shot-0-object-1/00002.png"))
    alpha = picture[..., 3]
    assert (alpha[9, 11], alpha[35, 30]) == (255, 0)
    assert 0 < alpha[9, 5] < 128 < alpha[9, 6] < 255
    assert np.abs(picture[9, 11, :3] - np.array([200, 60, 30])).max() < 5
    assert not picture[alpha == 0].any()


def test_prores_has_alpha_and_the_sources_timing(tmp_path):
    source = write_video(tmp_path / "a.mp4", flat(8, size=(65, 49)), times_ms=TIMES_MS)
    labels = np.pad(squares(8), ((0, 0), (0, 1), (0, 1)))
    labels[5][labels[5] == 1] = 0
    out = export(tmp_path, source, labels, "cutout", prores=True, where="object_id = 1 OR frame < 2")
    assert index_video(out / "a/shot-0-object-2-from-00000.mov").frames == 2
    with av.open(out / "a/shot-0-object-1-from-00000.mov") as container:
        assert container.streams.video[0].codec_context.codec_tag == "ap4h"
        frames = list(container.decode(video=0))
    assert [frame.time * 1000 for frame in frames] == pytest.approx(TIMES_MS)
    pictures = np.array([frame.to_ndarray(format="rgba") for frame in frames])
    assert np.mean((pictures[:, :49, :65, 3] > 127) != (labels == 1)) < 0.001
    assert np.abs(pictures[0, 9, 7] - np.array([200, 60, 30, 255])).max() < 8


@pytest.mark.parametrize("first", [0, 37])
def test_prores_sound_stays_in_step(tmp_path, first):
    source = write_video(tmp_path / "a.mp4", flat(50), sound=True)
    out = export(
        tmp_path, source, squares(50, 0), "cutout", prores=True, where=f"object_id = 1 AND frame >= {first}"
    )
    with av.open(out / f"a/shot-0-object-1-from-{first:05d}.mov") as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)]) / 2**31
    assert len(samples) == (50 - first) * 48000 // 25
    tone = np.sin((np.arange(len(samples)) / 48000 + first / 25) * 2 * np.pi * 440) / 4
    assert np.abs(samples - tone).mean() < 0.005
