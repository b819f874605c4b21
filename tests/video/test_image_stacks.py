import numpy as np
import pytest
import tifffile
from PIL import Image

from clips import number_of, numbered_frames, write_frames
from maskshed.errors import VideoError
from maskshed.video.opening import index_video
from maskshed.video.sources import find_sources

GREY = np.array(list(numbered_frames(5)))[..., 0]


def test_each_stack_in_a_folder_is_a_video(tmp_path):
    for well in 1, 2:
        tifffile.imwrite(
            tmp_path / f"well_{well}.tif", GREY * np.uint16(16), imagej=True, metadata={"axes": "TYX"}
        )
    Image.fromarray(GREY[0]).save(tmp_path / "average.tif")
    write_frames(tmp_path / "plain", numbered_frames(3), "{}.tif")
    sources = list(find_sources([tmp_path]))
    assert [(s.video_id, s.name) for s in sources] == [
        ("plain", "plain"),
        ("well_1.tif", "well_1"),
        ("well_2.tif", "well_2"),
    ]
    assert list(find_sources([tmp_path / "well_1.tif", tmp_path / "well_2.tif"])) == sources[1:]
    assert list(find_sources([tmp_path / "*.tif"])) == sources[1:]
    video = index_video(sources[1].uri)
    frames = np.array(list(video.read(backward=True)))
    assert np.abs(frames[::-1, ..., 1] - GREY.astype(int)).max() <= 1
    assert (video.damage, video.frame_named("00003")) == (None, 3)
    with pytest.raises(VideoError, match=r"well_1\.tif is a stack"):
        index_video(tmp_path)


def test_a_compressed_colour_stack(tmp_path):
    first, *rest = map(Image.fromarray, numbered_frames(4))
    first.save(tmp_path / "a.TIFF", save_all=True, append_images=rest, compression="tiff_lzw")
    assert [number_of(frame) for frame in index_video(tmp_path / "a.TIFF").read(1)] == [1, 2, 3]


def test_a_frame_with_a_preview_page_is_no_stack(tmp_path):
    for number, image in enumerate(map(Image.fromarray, GREY)):
        image.save(tmp_path / f"{number}.tif", save_all=True, append_images=[image.reduce(2)])
    (source,) = find_sources([tmp_path])
    assert index_video(source.uri).frames == 5


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_channels_are_not_taken_for_frames(tmp_path, kind):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY, GREY], 1), metadata={"axes": "TCYX"}, **{kind: True})
    with pytest.raises(VideoError, match="save one channel"):
        index_video(tmp_path / "a.tif")


def test_a_stack_that_lacks_pages_is_damaged(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY, imagej=True, truncate=True)
    (source,) = find_sources([tmp_path])
    assert index_video(source.uri).damage == "only 1 of its 5 pages can be found"
