import cv2
import numpy as np
import pytest
from PIL import Image

from clips import PALETTE, overlap, save_mask, texture
from maskshed.errors import VideoError
from maskshed.io import limits
from maskshed.prompts.masks import VOID, MaskReader, object_ids

SHAPE = np.zeros((90, 120), np.uint8)
cv2.ellipse(SHAPE, (40, 45), (28, 20), 30, 0, 360, 1, -1)
THREE = SHAPE.copy()
THREE[10:40, 80:110], THREE[60:80, 70:100] = 2, 3
WHITE = SHAPE * 255
SOFT = cv2.GaussianBlur(WHITE, (0, 0), 1.5)
PHOTO = texture(120, 90)


def with_palette(indices, palette, **info):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    image.info.update(info)
    return image


def coloured(labels, colours):
    return np.array(colours, np.uint8)[labels]


def turned_by_exif():
    image = Image.fromarray(np.rot90(WHITE))
    image.getexif()[0x0112] = 6
    image.info["exif"] = image.getexif().tobytes()
    return image


EXACT = {
    "0 and 255": WHITE,
    "0 and 1": SHAPE,
    "1-bit": SHAPE.astype(bool),
    "16-bit": SHAPE.astype(np.uint16) * 65535,
    "16-bit 255": WHITE.astype(np.uint16),
    "black and white RGB": np.dstack([WHITE] * 3),
    "grey with opaque alpha": np.dstack([WHITE, np.full_like(WHITE, 255)]),
    "RGB with opaque alpha": np.dstack([WHITE] * 3 + [np.full_like(WHITE, 255)]),
    "cut-out": np.dstack([PHOTO, WHITE]),
    "black on transparent": np.dstack([0 * PHOTO, WHITE]),
    "faint paint on transparent": np.dstack([PHOTO, SHAPE * 100]),
    "one colour": coloured(SHAPE, [(0, 0, 0), (10, 200, 90)]),
    "a colour map": coloured(SHAPE, [(68, 1, 84), (253, 231, 36)]),
    "palette": with_palette(SHAPE, PALETTE),
    "palette of 255": with_palette(WHITE, list(np.arange(256).repeat(3))),
    "palette with white first": with_palette(1 - SHAPE, [255, 255, 255, 0, 0, 0]),
    "palette with its last transparent": with_palette(1 - SHAPE, [9, 9, 9, 99, 0, 0], transparency=1),
    "turned by EXIF": turned_by_exif(),
}
ROUGH = {
    "soft.png": SOFT,
    "soft-rgb.png": np.dstack([SOFT] * 3),
    "soft-16.png": SOFT.astype(np.uint16) * 257,
    "soft-palette.png": Image.fromarray(SOFT).quantize(16),
    "three-greys.png": Image.fromarray(np.where(np.roll(WHITE, 1, 1) < WHITE, 128, WHITE)).quantize(3),
    "soft-red.png": np.dstack([SOFT, 0 * SOFT, 0 * SOFT]),
    "soft-cut-out.png": np.dstack([PHOTO, SOFT]),
    "feathered.png": cv2.GaussianBlur(WHITE, (0, 0), 5),
    "halved.png": cv2.resize(np.roll(WHITE.repeat(2, 0).repeat(2, 1), 1, 1), (120, 90), interpolation=3),
    "probability.tiff": SOFT.astype(np.float32) / 255,
    "grey.jpg": WHITE,
    "rgb.jpg": np.dstack([WHITE] * 3),
    "red.jpg": coloured(SHAPE, [(0, 0, 0), (128, 0, 0)]),
    "blue.jpg": coloured(SHAPE, [(0, 0, 0), (20, 90, 255)]),
    "lossy.webp": np.dstack([WHITE] * 3),
}


def saved(path, pixels, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **{"exif": image.info.get("exif", b"")} | options)
    return path


@pytest.mark.parametrize("way", EXACT)
def test_one_mask_saved_in_any_way_is_the_same_and_so_is_its_array(tmp_path, way):
    assert np.array_equal(MaskReader().read(saved(tmp_path / "m.png", EXACT[way]), (120, 90)), SHAPE)
    if isinstance(EXACT[way], np.ndarray):
        for array in (EXACT[way], EXACT[way].astype(np.int64), EXACT[way].astype(np.float32)):
            assert np.array_equal(MaskReader().read(array), SHAPE)


@pytest.mark.parametrize("name", ROUGH)
def test_soft_edges_and_noise_give_one_object(tmp_path, name):
    path = (
        saved(tmp_path / name, ROUGH[name], quality=40)
        if "tiff" not in name
        else saved(tmp_path / name, ROUGH[name])
    )
    with Image.open(path) as image:
        saved_again = np.asarray(image.convert("RGB") if image.mode == "P" else image)
    for mask in (path, saved_again):
        labels = MaskReader().read(mask)
        assert np.unique(labels).tolist() == [0, 1]
        assert overlap(labels == 1, SHAPE == 1) > 0.95


def test_indices_are_ids_and_255_beside_them_is_void(tmp_path):
    labels = THREE * 7
    labels[0], labels[5, 5] = 255, 200
    expected = np.where(labels == 255, VOID, labels.astype(int))
    assert np.array_equal(MaskReader().read(save_mask(tmp_path / "m.png", labels)), expected)
    assert np.array_equal(MaskReader().read(labels), expected)


def test_thin_and_tiny_objects_keep_their_ids(tmp_path):
    labels = np.zeros((40, 40), np.uint8)
    labels[3], labels[9], labels[20, 20], labels[30, :5] = 1, 2, 3, 4
    path = save_mask(tmp_path / "m.png", labels)
    for mask in (path, labels, Image.open(path).convert("RGB")):
        assert np.array_equal(MaskReader().read(mask), labels)


@pytest.mark.parametrize("first_id", [1, 1000])
def test_hundreds_of_objects_keep_their_ids(first_id):
    labels = (np.arange(400).reshape(20, 20) + first_id).astype(np.uint16).repeat(8, 0).repeat(8, 1)
    labels[::8] = labels[:, ::8] = 0
    assert np.array_equal(MaskReader().read(labels), labels)


def test_a_palette_image_saved_as_rgb_keeps_its_ids(tmp_path):
    labels = np.where(THREE == 1, 0, THREE)
    rgb = Image.open(save_mask(tmp_path / "m.png", labels)).convert("RGB")
    assert np.array_equal(MaskReader().read(saved(tmp_path / "rgb.png", rgb)), labels)


@pytest.mark.parametrize("background", [(0, 0, 0), (255, 255, 255)])
def test_each_flat_colour_is_an_object_on_every_frame(background):
    reader, colours = MaskReader(), [background, (255, 0, 0), (0, 255, 0), (0, 0, 255)]
    later = np.where(THREE == 3, 3, 0)
    assert np.array_equal(reader.read(coloured(THREE, colours)), THREE)
    assert np.array_equal(reader.read(coloured(later, colours)), later)


@pytest.mark.parametrize("name", ["m.jpg", "m.png"])
def test_several_colours_with_rough_edges_stay_several_objects(tmp_path, name):
    pixels = cv2.GaussianBlur(coloured(THREE, [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]), (0, 0), 1)
    labels = MaskReader().read(saved(tmp_path / name, pixels))
    assert object_ids(labels) == [1, 2, 3]
    assert all(overlap(labels == k, k == THREE) > 0.9 for k in (1, 2, 3))


@pytest.mark.parametrize("pixels", [0 * WHITE, 0 * PHOTO, np.dstack([PHOTO, 0 * WHITE])])
def test_all_background(tmp_path, pixels):
    assert not MaskReader().read(saved(tmp_path / "m.png", pixels)).any()


@pytest.mark.parametrize(
    ("pixels", "size", "cause"),
    [
        (WHITE, (640, 480), "it is 120 x 90, but the frames are 640 x 480"),
        (WHITE, (90, 120), "upright"),
        (PHOTO, None, "photograph"),
        (PHOTO[..., 0], None, "photograph"),
        (np.zeros((2, limits.MAX_SIDE + 1), bool), None, "above the limit"),
        (np.arange(1600, dtype=np.uint16).reshape(40, 40).repeat(4, 0).repeat(4, 1), None, "1,599 objects"),
    ],
)
def test_an_unusable_mask_fails_with_its_name_and_cause(tmp_path, pixels, size, cause):
    with pytest.raises(VideoError, match=rf"m\.png: .*{cause}"):
        MaskReader().read(saved(tmp_path / "m.png", pixels), size)


def test_what_is_not_an_image_fails_with_its_name(tmp_path):
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "half.png").write_bytes(saved(tmp_path / "m.png", PHOTO).read_bytes()[:999])
    for name, cause in {"text.png": "not a PNG", "half.png": "truncated", "none.png": "no such file"}.items():
        with pytest.raises(VideoError, match=f"{name}: .*{cause}"):
            MaskReader().read(tmp_path / name)


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((4, 4, 7)), [["a"]], -np.ones((4, 4)), [[np.nan]]])
def test_what_is_not_a_mask_array_is_refused(array):
    with pytest.raises(VideoError, match="the mask: "):
        MaskReader().read(array)
