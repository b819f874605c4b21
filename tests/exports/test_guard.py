"""No command writes over a source, a prompt or a store, and no output is taken for an input."""

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import maskshed
from clips import moving_objects, numbered_frames, save_mask, write_frames, write_video
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.report import write_report
from maskshed.video.fingerprints import fingerprint
from maskshed.video.sources import find_sources
from stores import squares, write_store

FRAMES = list(numbered_frames(4, (64, 48)))


@pytest.fixture(autouse=True)
def within(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / "in")


def stored(source):
    uri = str(source.absolute())
    return write_store("store", {source.name: squares()}, source=uri, source_fingerprint=fingerprint(uri))


def refused(command, message, folder):
    """The command fails, and leaves every file as it was."""

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    with pytest.raises(UsageError, match=message):
        CliRunner().invoke(build_app(), command, catch_exceptions=False)
    assert contents() == before


@pytest.mark.parametrize("output", ["in", "link", "store/../in"])
def test_an_overlay_spares_its_source(tmp_path, output):
    stored(write_video("in/a.mp4", FRAMES))
    refused(f"export store --format overlay -o {output} --overwrite", "is a source", tmp_path)


@pytest.mark.parametrize("name", ["{:05d}.png", "{:05d}.jpg"])
def test_masks_go_neither_over_nor_among_the_frames_even_if_those_have_moved(tmp_path, name):
    stored(write_frames("in/a", FRAMES, name))
    refused("export store --format davis -o link --overwrite", "among the frames", tmp_path)
    (tmp_path / "in").rename("moved")
    refused("export store --format davis -o moved --overwrite", "among the frames", tmp_path)


def test_frames_that_a_source_links_to_are_spared(tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    for path in write_frames(tmp_path / "real/a", FRAMES).iterdir():
        (tmp_path / "in/a" / path.name).symlink_to(path)
    stored(tmp_path / "in/a")
    refused("export store --format davis -o real --overwrite", "is a source", tmp_path)


def test_prompts_are_spared_and_an_export_of_them_is_not(tmp_path, without_ray):
    clip = moving_objects(3, objects=2)
    clip.write("in/a.mp4")
    clip.write_masks("first/a", [1])
    maskshed.segment("in", "store", prompts="first", method="region-crf")
    refused("export store --format davis -o first --overwrite", r"00001\.png was given as input", tmp_path)
    maskshed.export("store", "out", "davis")
    maskshed.export("store", "out", "davis", where="object_id = 1", overwrite=True)
    assert np.array_equal(Image.open("out/a/00001.png"), clip.truth[1] == 1)
    save_mask("out/a/00001.png", clip.truth[1])
    refused("export store --format davis -o out --overwrite", "is a prompt", tmp_path)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("link/a.mp4 --format csv", "is a source"),
        ("link/boxes.csv", "was given as input"),
        ("zones.csv --zones zones.csv", "was given as input"),
        ("store/masks/000000.parquet", "a store's own files"),
        ("store/maskshed.json", "a store's own files"),
    ],
)
def test_a_query_spares_sources_prompts_and_the_store(tmp_path, without_ray, output, message):
    video = write_video("in/a.mp4", FRAMES)
    (tmp_path / "in/boxes.csv").write_text("video,frame,x0,y0,x1,y1\na,0,10,10,30,30")
    (tmp_path / "zones.csv").write_text("zone,x,y\na,0,0\na,9,0\na,9,9")
    maskshed.segment(video, "store", prompts="in/boxes.csv", method="region-crf")
    refused(f"query store 'FROM masks' -o {output}", message, tmp_path)


def test_an_answer_may_lie_in_the_store_and_replace_an_earlier_one(tmp_path):
    stored(write_video("in/a.mp4", FRAMES))
    for number in 1, 2:
        CliRunner().invoke(build_app(), f"query store 'SELECT {number} AS n' -o store/answer.csv")
        assert (tmp_path / "store/answer.csv").read_text() == f"n\n{number}\n"


@pytest.mark.parametrize(
    "command",
    [
        "report store -o store --overwrite",
        "report store -o other/_work",
        "export store --format mots -o store/masks --overwrite",
        "export store --format mots -o other/Videos/new",
        "demo -o store/shots/demo",
        "preview in/a.mp4 -o other/masks/look.png",
    ],
)
def test_nothing_is_written_into_a_store(tmp_path, command):
    stored(write_video("in/a.mp4", FRAMES))
    write_store("other", {})
    refused(command, "a store's own files", tmp_path)


def test_a_preview_replaces_only_a_preview(tmp_path):
    write_frames("in/a", FRAMES)
    save_mask("first/a/00000.png", squares()[0])
    refused("preview in/a -o link/a/00001.png", "among the frames", tmp_path)
    refused("preview in/a -o first/a/00000.png", "is no preview", tmp_path)
    for name in ["look.png", "look.jpg", "look.webp"] * 2:
        assert CliRunner().invoke(build_app(), f"preview in/a -o {name}").exit_code == 0


def test_exports_and_reports_in_the_input_tree_are_no_videos(tmp_path):
    stored(write_video("in/a.mp4", FRAMES))
    write_report("store", "in/report")
    for format in "overlay", "cutout", "davis":
        maskshed.export("store", f"in/{format}", format)
    maskshed.export("store", "in/coco", "coco", frames=True)
    maskshed.export("store", "in", "davis", overwrite=True)
    write_video("in/overlay/mine.mp4", FRAMES)
    assert [source.video_id for source in find_sources(["in"])] == ["a.mp4", "overlay/mine.mp4"]
    assert [source.video_id for source in find_sources(["in/coco"])] == ["images/a"]
