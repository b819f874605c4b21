import numpy as np
import pytest
from PIL import Image

from clips import number_of, numbered_frames, write_frames
from maskshed.errors import VideoError
from maskshed.video.moments import Moment
from maskshed.video.opening import index_video


@pytest.mark.parametrize("name", ["{}.jpg", "frame_{:04d}.PNG", "cam2 shot.{}.tiff", "{}0.bmp", "é[{}].webp"])
def test_frames_come_in_natural_order_without_the_strays(tmp_path, name):
    write_frames(tmp_path, numbered_frames(12), name, first=1)
    write_frames(tmp_path, numbered_frames(1, (8, 8)), "folder.jpg")
    write_frames(tmp_path, numbered_frames(1, (8, 8)), "preview_128x128.jpg")
    (tmp_path / ("._" + name.format(1))).write_bytes(b"\0\5")
    video = index_video(tmp_path)
    assert [number_of(frame) for frame in video.read()] == list(range(12))
    assert [number_of(frame) for frame in video.read(3, 7, backward=True)] == [6, 5, 4, 3]
    assert video.frame_name(10) == name.format(11).rpartition(".")[0]
    assert video.frame_named(video.frame_name(10)) == 10


def test_a_mask_matches_the_frame_with_its_name_or_number_and_never_a_position(tmp_path):
    video = index_video(write_frames(tmp_path, numbered_frames(3), "img_{}5.jpg", first=1))
    assert [video.frame_named(name) for name in ("img_25", "00025", "mask35")] == [1, 1, 2]
    with pytest.raises(VideoError, match=r"no frame is named '00000'; they run from 'img_15\.jpg'"):
        video.frame_named("00000")
    with pytest.raises(VideoError, match="no clock"):
        video.frame_at(Moment(seconds=0.1))


def test_exif_orientation_is_followed(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for number, frame in enumerate(numbered_frames(3)):
        Image.fromarray(np.rot90(frame)).save(tmp_path / f"{number}.jpg", exif=exif)
    video = index_video(tmp_path)
    assert (video.width, video.height) == (96, 64)
    assert [number_of(frame) for frame in video.read()] == [0, 1, 2]


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_grey_images_use_the_whole_range(tmp_path, white):
    greys = np.array(list(numbered_frames(3)))[..., 1]
    video = index_video(write_frames(tmp_path, (greys * (white / 255)).round().astype(np.uint16), "{}.tif"))
    assert np.array_equal(np.array(list(video.read()))[..., 0], greys)


def test_frames_of_other_sizes_and_modes_are_brought_to_the_first(tmp_path):
    write_frames(tmp_path, numbered_frames(1))
    for number, mode in enumerate(["L", "P", "RGBA", "1"], 1):
        frame = list(numbered_frames(5, (192, 128)))[number]
        Image.fromarray(frame).convert(mode).save(tmp_path / f"{number:05d}.png")
    frames = list(index_video(tmp_path).read())
    assert [(frame.shape, number_of(frame)) for frame in frames] == [((64, 96, 3), n) for n in range(5)]


def test_a_broken_image_is_reported_and_stands_still(tmp_path):
    write_frames(tmp_path, numbered_frames(4))
    (tmp_path / "00002.png").write_bytes(b"")
    damaged = []
    assert [number_of(frame) for frame in index_video(tmp_path).read(on_damage=damaged.append)] == [
        0,
        1,
        1,
        3,
    ]
    assert damaged == [2]


@pytest.mark.parametrize("other", ["{}.png", "{}_mask.png"])
def test_two_images_for_one_frame_are_refused(tmp_path, other):
    for name in ("{}.jpg", other):
        write_frames(tmp_path, numbered_frames(2), name)
    with pytest.raises(VideoError, match=r"0\.jpg and 0.*\.png name the same frame"):
        index_video(tmp_path)
