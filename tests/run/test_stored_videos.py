"""What a run makes of videos that are stored already: nothing is lost, and nothing is stored twice."""

import hashlib
import shutil

import boto3
import numpy as np
import pytest
from typer.testing import CliRunner

import maskshed
from clips import moving_objects
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.io import files
from maskshed.run.job import Tuning
from maskshed.store.rows import MaskRows
from maskshed.video import fingerprints
from maskshed_stages.core.records import Patch
from runs import SIZE, contents

CLIP, OTHER = moving_objects(8, SIZE), moving_objects(8, SIZE, seed=5)
FIRST = {"method": "region-crf", "box": CLIP.box(0)}
CORRECTION = {"mask": CLIP.truth[6], "at": 6, "add": True}


@pytest.fixture
def run(tmp_path, monkeypatch, without_ray):
    """Segments into `store`, and gives the progress."""
    monkeypatch.chdir(tmp_path)
    CLIP.write("tree/day1/a.mp4")

    def run(inputs="tree/day1", **options):
        seen = []
        maskshed.segment(inputs, "store", on_progress=seen.append, **options)
        return seen[-1]

    return run


def column(table, name):
    return getattr(maskshed.open("store"), table)()[name].to_pylist()


def summary(arguments):
    result = CliRunner().invoke(build_app(), ["segment", "-o", "store", *arguments.split()])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("first", [FIRST, {}], ids=["prompted", "discovered"])
@pytest.mark.parametrize("frame", [0, 6])
def test_the_first_command_finds_a_corrected_video_done(run, first, frame):
    run(**first)
    run(mask=CLIP.truth[frame], at=frame, add=True)
    corrected = contents("store")
    assert run(**first).videos == run(**first, overwrite=True).videos == {"unchanged": 1}
    assert contents("store") == corrected


@pytest.mark.parametrize(
    "change",
    [{"method": "pixel-crf"}, {"one_shot": True}, {"box": (5, 5, 50, 50)}, {"method": "fast", "box": None}],
)
def test_corrections_outlive_a_redo(run, change):
    run(**FIRST)
    run(**CORRECTION)
    with pytest.raises(UsageError, match="frames 0 to 7, but keeps its corrections"):
        run(**FIRST | change)
    assert run(**FIRST | change, overwrite=True).notes == [
        "a.mp4: its corrections were kept; --afresh drops them"
    ]
    assert np.array_equal(maskshed.open("store").labels("a.mp4", 6) == 1, CLIP.truth[6])
    box = (FIRST | change)["box"]
    assert column("prompts", "x0") == ([box[0], None] if box else [None])
    assert run(**FIRST | change).videos == {"unchanged": 1}


def test_a_correction_outside_the_range_waits(run):
    run(**FIRST)
    run(**CORRECTION)
    corrected = contents("store")
    run(**FIRST, end=4, overwrite=True)
    assert column("masks", "frame") == [0, 1, 2, 3]
    run(**FIRST, overwrite=True)
    assert contents("store") == corrected


def test_add_with_overwrite_changes_the_method_and_keeps_all_prompts(run):
    run(**FIRST)
    run(**CORRECTION, method="pixel-crf", overwrite=True)
    assert (column("videos", "method"), column("prompts", "frame")) == (["pixel-crf"], [0, 6])


def test_afresh_drops_corrections(run):
    run(**FIRST)
    uncorrected = contents("store")
    run(**CORRECTION)
    assert [run(**FIRST, afresh=True).videos for _ in range(2)] == [{"done": 1}, {"unchanged": 1}]
    assert contents("store") == uncorrected and column("prompts", "frame") == [0]


def test_a_second_card_is_told_what_it_would_erase_and_how_to_keep_both(run, tmp_path):
    run(**FIRST)
    run(**CORRECTION)
    OTHER.write("tree/day1/a.mp4")
    with pytest.raises(
        UsageError, match=r"erases its stored masks.*and corrections.*video_id in a --manifest"
    ):
        run(**FIRST)
    (tmp_path / "more.csv").write_text("source,video_id\ntree/day1/a.mp4,second")
    assert run(None, manifest="more.csv", **FIRST).videos == {"done": 1}
    assert column("prompts", "video_id") == ["a.mp4", "a.mp4", "second"]
    run(**FIRST, overwrite=True)
    assert column("prompts", "video_id") == ["a.mp4", "second"]


def test_a_second_range_is_told_the_same(run, tmp_path):
    run(**FIRST, end=4)
    with pytest.raises(UsageError, match=r"erases its stored masks of frames 0 to 3\. To keep both"):
        run(**FIRST, start=4)
    (tmp_path / "more.csv").write_text("source,video_id,start\ntree/day1/a.mp4,rest,4")
    run(None, manifest="more.csv", **FIRST)
    assert column("masks", "frame") == list(range(8))
    assert run(**FIRST, end=4).videos == {"unchanged": 1}


def test_a_source_that_is_replaced_in_mid_run_is_not_stored(run, tmp_path):
    def replace_it(progress):
        if progress.frames_done == 2:
            OTHER.write("other.mp4").replace("tree/day1/a.mp4")

    tuning = Tuning(chunk_frames=2, checkpoint_s=0)
    store = maskshed.segment("tree/day1", "store", **FIRST, tuning=tuning, on_progress=replace_it)
    (problem,) = store.status().problems
    assert "changed while" in problem.error and not len(store.masks())
    assert not list(tmp_path.rglob("*.checkpoint"))
    assert run(**FIRST).videos == {"done": 1}


def test_a_file_that_is_reached_by_another_route_is_the_stored_video(run, tmp_path):
    (tmp_path / "tree/day1/bad.mp4").write_text("no video")
    run(**FIRST)
    (tmp_path / "link").symlink_to("tree")
    OTHER.write("tree/day2/b.mp4")
    assert run("tree", **FIRST).videos == {"unchanged": 1, "done": 1, "failed": 1}
    assert run("link/day2", **FIRST).videos == {"unchanged": 1}
    assert run("link/day2", **CORRECTION).videos == {"done": 1}
    assert column("videos", "video_id") == ["a.mp4", "bad.mp4", "day2/b.mp4"]


def test_two_inputs_never_replace_one_row(run):
    run(**FIRST)
    shutil.copy("tree/day1/a.mp4", "tree/a.mp4")
    with pytest.raises(UsageError, match="shares this id"):
        run("tree", **FIRST, one_shot=True, overwrite=True)
    assert len(column("masks", "frame")) == 8


def upload(s3, data, in_parts):
    client, key = (
        boto3.client("s3", endpoint_url=f"http://{s3.endpoint}"),
        {"Bucket": s3.name, "Key": "a.mp4"},
    )
    if not in_parts:
        return client.put_object(**key, Body=data)
    key["UploadId"] = client.create_multipart_upload(**key)["UploadId"]
    part = {"PartNumber": 1, "ETag": client.upload_part(**key, PartNumber=1, Body=data)["ETag"]}
    return client.complete_multipart_upload(**key, MultipartUpload={"Parts": [part]})


def test_uploaded_bytes_are_the_same_video_and_are_read_once(run, s3, tmp_path, monkeypatch):
    run(**FIRST)
    for in_parts in False, True:
        upload(s3, (tmp_path / "tree/day1/a.mp4").read_bytes(), in_parts)
        assert run(s3.url("a.mp4"), **FIRST).videos == {"unchanged": 1}
    monkeypatch.delattr(fingerprints, "_digests")
    assert run(s3.url("a.mp4"), **FIRST).videos == {"unchanged": 1}


@pytest.mark.parametrize("in_parts", [False, True])
def test_the_first_releases_fingerprint_of_an_object_holds(s3, tmp_path, in_parts):
    upload(s3, b"bytes", in_parts)
    stored = "stamp:" + hashlib.sha256(b"''" + files.entity_tag(s3.url("a.mp4"))).hexdigest()[:24]
    upload(s3, b"bytes", in_parts=True)
    assert fingerprints.unchanged(s3.url("a.mp4"), stored)
    upload(s3, b"other", in_parts)
    assert not fingerprints.unchanged(s3.url("a.mp4"), stored)


def test_the_summary_names_objects_with_no_masks(run, tmp_path, monkeypatch):
    rows = ["0,1,10,10,40,40", "6,2,10,10,40,40", "0,3,60,10,90,40", "7,1,10,10,40,40"]
    (tmp_path / "p.csv").write_text("\n".join(["frame,object,x0,y0,x1,y1", *rows]))
    add = MaskRows.add

    def without_object_3(rows, frame, time_s, object_id, patch, **rest):
        add(rows, frame, time_s, object_id, Patch.empty() if object_id == 3 else patch, **rest)

    monkeypatch.setattr(MaskRows, "add", without_object_3)
    output = summary("tree/day1 --prompts p.csv --end 4 --method region-crf")
    assert "a.mp4: object 2 is left out, as no prompt shows it in frames 0 to 3" in output
    assert "a.mp4: object 3 has no mask" in output and "object 1" not in output
