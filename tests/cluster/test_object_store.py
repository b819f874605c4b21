"""Videos, prompts and the store on a real S3 server."""

import logging

from pyarrow.fs import FileSelector

import maskshed
from clips import moving_objects
from maskshed.run.job import Tuning
from runs import SIZE, contents

SECRET = "wJalr-SECRET-in-the-url"


def test_a_run_from_and_to_s3_gives_the_local_rows_and_keeps_no_credentials(shared_ray, s3, tmp_path, caplog):
    clip = moving_objects(40, SIZE)
    clip.write(tmp_path / "videos/sub/a b.mp4")
    (tmp_path / "videos/broken.mp4").write_bytes(b"no video")
    for name in "sub/a b", "broken":
        clip.write_masks(tmp_path / "prompts" / name, [0, 20])
    for path in tmp_path.rglob("*.*"):
        s3.put(path.relative_to(tmp_path).as_posix(), path.read_bytes())
    maskshed.segment(tmp_path / "videos", tmp_path / "store", prompts=tmp_path / "prompts")

    videos, store, prompts = (s3.url(key, f"KEY:{SECRET}@") for key in ("videos", "store", "prompts"))
    tuning, seen = Tuning(chunk_frames=8, range_frames=10, checkpoint_s=0), []
    with caplog.at_level(logging.DEBUG, "maskshed"):
        for _ in range(2):
            maskshed.segment(videos, store, prompts=prompts, tuning=tuning, on_progress=seen.append)
    assert contents(store) == contents(tmp_path / "store")
    assert seen[-1].videos == {"unchanged": 1, "failed": 1}
    assert "broken.mp4" in caplog.text and SECRET not in caplog.text
    assert SECRET not in str(maskshed.open(store).videos().to_pylist())
    for entry in s3.filesystem.get_file_info(FileSelector(f"{s3.name}/store", recursive=True)):
        if entry.is_file:
            assert "unfinished" not in entry.path
            assert SECRET.encode() not in s3.filesystem.open_input_file(entry.path).read()


def test_a_listing_of_more_than_a_thousand_keys_is_read_to_its_end(without_ray, s3, tmp_path):
    clip = moving_objects(3, SIZE)
    for number in range(1001):
        s3.put(f"videos/{number:04}.mp4", b"")
    s3.put("videos/last.mp4", clip.write(tmp_path / "last.mp4").read_bytes())
    clip.write_masks(tmp_path / "prompts/last", [0])
    store = maskshed.segment(s3.url("videos"), tmp_path / "store", prompts=tmp_path / "prompts")
    counts = store.sql("select status, count(*) from videos group by 1 order by 1").to_pydict()
    assert list(counts.values()) == [["done", "skipped"], [1, 1001]]
