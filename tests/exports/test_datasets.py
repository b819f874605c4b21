import json

import numpy as np
import pytest
import supervision
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from typer.testing import CliRunner

import maskshed
from clips import number_of, numbered_frames, write_frames, write_video
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.exports import FORMATS
from maskshed.video.fingerprints import fingerprint
from stores import squares, write_store


@pytest.fixture
def source(tmp_path):
    return str(write_video(tmp_path / "a.mp4", numbered_frames(12, (64, 48)), gop=4))


def exported(tmp_path, videos, format, export=(), **options):
    result = maskshed.export(
        write_store(tmp_path / "store", videos, **options), tmp_path / "out", format, **dict(export)
    )
    assert not result.failures
    return tmp_path / "out"


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file())


def test_davis_gives_the_labels_back(tmp_path):
    out = exported(
        tmp_path, {"x/a.mp4": squares(2), "b.mp4": squares(1), "b.mov": squares(1), "c": "failed"}, "davis"
    )
    assert names_in(out) == ["b.mov/00000.png", "b.mp4/00000.png", "x/a/00000.png", "x/a/00001.png"]
    image = Image.open(out / "x/a/00001.png")
    assert (image.mode, image.getpalette()[:9]) == ("P", [0, 0, 0, 128, 0, 0, 0, 128, 0])
    assert np.array_equal(image, squares(2)[1])


def test_davis_keeps_frame_names_and_large_ids(tmp_path):
    labels = squares(1).astype(np.uint16) * 255
    out = exported(tmp_path, {"a": labels}, "davis", frame_names=["img_1", "img_7"], first_frame=1)
    assert np.array_equal(Image.open(out / "a/img_7.png"), labels[0])


def test_coco_is_read_by_pycocotools_and_supervision(tmp_path, source):
    options = {"frames": True, "where": "frame IN (1, 2, 3, 10)"}
    out = exported(tmp_path, {"x/a.mp4": squares(12)}, "coco", options, source=source, names={1: "car"})
    coco = COCO(out / "annotations.json")
    assert [category["name"] for category in coco.loadCats(coco.getCatIds())] == ["car", "object"]
    assert len(coco.anns) == 8
    for annotation in coco.anns.values():
        image = coco.imgs[annotation["image_id"]]
        assert number_of(np.asarray(Image.open(out / "images" / image["file_name"]))) == image["frame"]
        assert np.array_equal(
            coco.annToMask(annotation), squares(12)[image["frame"]] == annotation["category_id"]
        )
        assert annotation["bbox"] == coco_mask.toBbox(annotation["segmentation"]).tolist()
        assert annotation["area"] == coco_mask.area(annotation["segmentation"])
    dataset = supervision.DetectionDataset.from_coco(str(out / "images"), str(out / "annotations.json"), True)
    _, _, detections = dataset[3]
    assert np.array_equal(detections.mask, [squares(12)[10] == 1, squares(12)[10] == 2])


@pytest.mark.parametrize(
    ("discovered", "where", "frames"),
    [
        (False, None, [0, 1]),
        (True, None, [0, 1, 2, 3]),
        (True, "video_id = 'a' AND frame > 0", [1, 2, 3]),
        (True, "object_id IN (SELECT object_id FROM tracks WHERE speed > 0)", [0, 1]),
    ],
)
def test_a_frame_that_nothing_examined_is_not_exported_as_empty(tmp_path, discovered, where, frames):
    labels = squares()
    labels[2:] = 0
    out = exported(tmp_path, {"a": labels}, "coco", {"where": where}, cuts=[2], discovered=discovered)
    assert [
        image["frame"] for image in json.loads((out / "annotations.json").read_text())["images"]
    ] == frames


def test_ytvis_has_a_sequence_for_each_shot(tmp_path, source):
    labels = squares(6)
    labels[[0, 2, 4]] *= labels[[0, 2, 4]] == 2
    out = exported(tmp_path, {"x/a.mp4": labels}, "ytvis", {"frames": True}, source=source, cuts=[5])
    dataset, results = (json.loads((out / name).read_text()) for name in ("annotations.json", "results.json"))
    assert [video["length"] for video in dataset["videos"]] == [5, 1]
    names = [name for video in dataset["videos"] for name in video["file_names"]]
    assert [number_of(np.asarray(Image.open(out / "JPEGImages" / name))) for name in names] == list(range(6))
    assert [track["video_id"] for track in dataset["annotations"]] == [1, 1, 2, 2]
    track = dataset["annotations"][0]
    assert track["areas"] == [None, 100, None, 100, None]
    assert track["bboxes"][3] == [8, 4, 10, 10]
    for code in (coco_mask.frPyObjects(track["segmentations"][3], 48, 64), results[0]["segmentations"][3]):
        assert np.array_equal(coco_mask.decode(code), labels[3] == 1)


def test_mots_lines(tmp_path):
    out = exported(tmp_path, {"a.mp4": squares(2)}, "mots", names={1: "Car"}, cuts=[1])
    lines = [line.split(" ") for line in (out / "a.txt").read_text().splitlines()]
    assert [" ".join(line[:5]) for line in lines] == [
        "1 1001 1 48 64",
        "1 2001 2 48 64",
        "2 1002 1 48 64",
        "2 2002 2 48 64",
    ]
    assert np.array_equal(coco_mask.decode({"size": [48, 64], "counts": lines[2][5]}), squares(2)[1] == 1)
    assert json.loads((out / "objects.json").read_text())[2]["shot"] == 1


@pytest.mark.parametrize("format", FORMATS)
def test_no_id_leads_out_of_the_folder(tmp_path, format):
    source = str(write_frames(tmp_path / "frames", numbered_frames(1, (64, 48))))
    ids = ["../up.mp4", f"{tmp_path}/absolute", "..", "<b>\"x'&%d: [é].mp4"]
    options = {"frames": format in ("coco", "ytvis")}
    out = exported(tmp_path, dict.fromkeys(ids, squares(1)), format, options, source=source)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["frames", "out", "store"]
    assert len(names_in(out)) >= len(ids)


def test_a_changed_source_fails_its_video_alone(tmp_path, source):
    write_store(tmp_path / "store", {"a": squares()}, source=source, source_fingerprint=fingerprint(source))
    write_video(source, numbered_frames(5, (64, 48)))
    write_store(tmp_path / "store", {"b": squares()}, source=source, source_fingerprint=fingerprint(source))
    result = CliRunner().invoke(build_app(), f"export {tmp_path}/store --format overlay -o {tmp_path}/out")
    assert result.exit_code == 1
    assert "a.mp4 has changed since it was segmented" in result.stderr
    assert names_in(tmp_path / "out") == ["b.mp4"]


def test_mistakes(tmp_path):
    store = write_store(tmp_path / "store", {"a": squares()})
    for output, format, options, cause in [
        ("out", "voc", {}, "choose from davis"),
        ("out", "davis", {"where": "aera > 1"}, "aera"),
        ("out", "davis", {"where": "frame > 9"}, "no rows match"),
        ("out", "davis", {"prores": True}, "does not take --prores"),
        ("store", "davis", {}, "already holds"),
    ]:
        with pytest.raises(UsageError, match=cause):
            maskshed.export(store, tmp_path / output, format, **options)
    assert not (tmp_path / "out").exists()


def test_a_random_sample_is_drawn_once(tmp_path):
    store, told = write_store(tmp_path / "store", {f"{n}.mp4": squares(4) for n in range(20)}), []
    result = maskshed.export(
        store, tmp_path / "out", "coco", where="random() < 0.3", progress=lambda *counts: told.append(counts)
    )
    assert told[-1] == (result.frames, result.frames)
    annotations = json.loads((tmp_path / "out/annotations.json").read_text())["annotations"]
    tracks = {annotation["track_id"] for annotation in annotations}
    assert tracks == set(range(1, len(tracks) + 1))
