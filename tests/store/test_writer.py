import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import maskshed
from maskshed.errors import UsageError
from maskshed.store import publisher
from maskshed.store import writer as writing
from maskshed.store.files import Folder, StoreError
from maskshed.store.lease import Progress
from maskshed.store.records import PROMPTS, VideoRecord
from maskshed.store.sql import session
from maskshed.store.work import stored_prompts
from maskshed.store.writer import StoreWriter
from stores import commit, squares, write_store

VERSION_1 = {
    "masks": "video_id VARCHAR, shot INTEGER, frame INTEGER, time_s DOUBLE, object_id BIGINT, label VARCHAR, "
    "rle VARCHAR, height INTEGER, width INTEGER, area INTEGER, x0 INTEGER, y0 INTEGER, x1 INTEGER, "
    "y1 INTEGER, centroid_x FLOAT, centroid_y FLOAT, motion_x FLOAT, motion_y FLOAT, confidence FLOAT, "
    "prompted BOOLEAN",
    "shots": "video_id VARCHAR, shot INTEGER, first_frame INTEGER, last_frame INTEGER, start_s DOUBLE, "
    "end_s DOUBLE",
    "prompts": "video_id VARCHAR, frame INTEGER, object_id BIGINT, label VARCHAR, score DOUBLE, rle VARCHAR, "
    "x0 DOUBLE, y0 DOUBLE, x1 DOUBLE, y1 DOUBLE, x DOUBLE, y DOUBLE, inside BOOLEAN, absent BOOLEAN",
    "videos": "video_id VARCHAR, source VARCHAR, status VARCHAR, error VARCHAR, frames INTEGER, "
    "first_frame INTEGER, width INTEGER, height INTEGER, fps DOUBLE, pixel_aspect DOUBLE, method VARCHAR, "
    "settings VARCHAR, cpu_s DOUBLE, discovered BOOLEAN, frame_names VARCHAR[], source_fingerprint VARCHAR, "
    "prompts_fingerprint VARCHAR, objects INTEGER, masks BIGINT, mean_confidence FLOAT, "
    "finished_at TIMESTAMP WITH TIME ZONE, file VARCHAR",
}


def frames_by_video(store):
    """As another tool sees them."""
    query = "SELECT video_id, count(*) / 2 FROM read_parquet(?) GROUP BY ALL"
    return dict(duckdb.execute(query, [f"{store}/masks/**/*.parquet"]).fetchall())


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def in_a_process(code, store):
    prelude = "import sys, os, time; from stores import *; store = sys.argv[1]\n"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    return subprocess.Popen(
        [sys.executable, "-c", prelude + code, store], env=environment, stdout=subprocess.PIPE
    )


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(writing, "BEAT_S", 0.01)
    monkeypatch.setattr(writing, "WAIT_S_PER_MB", 0)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def test_format_version_1_is_exactly_this(tmp_path):
    """Users' stores have this layout for good. A change needs a new version, and a reader for this one."""
    write_store(tmp_path, {"0001": squares()})
    names = [name for name in files_in(tmp_path) if name != "_work/lock"]
    assert names == sorted(["maskshed.json", *(f"{table}/000000.parquet" for table in VERSION_1)])
    assert json.loads((tmp_path / "maskshed.json").read_text()) == {"format_version": 1}
    for table, columns in VERSION_1.items():
        rows = duckdb.read_parquet(f"{tmp_path}/{table}/**/*.parquet")
        assert (
            ", ".join(f"{name} {kind}" for name, kind in zip(rows.columns, rows.types, strict=True))
            == columns
        )
    first = pq.read_table(tmp_path / "masks").to_pylist()[0]
    assert [first[name] for name in ("video_id", "area", "x0", "y0", "x1", "y1")] == [
        "0001",
        100,
        2,
        4,
        12,
        14,
    ]
    assert (first["centroid_x"], first["centroid_y"], first["motion_x"]) == (7, 9, None)


def test_a_hidden_object_keeps_its_row(tmp_path):
    labels = squares()
    labels[2][labels[2] == 1] = 0
    (row,) = maskshed.open(write_store(tmp_path, {"a": labels})).masks(where="area = 0").to_pylist()
    assert (row["frame"], row["object_id"], row["x0"], row["centroid_x"]) == (2, 1, None, None)


def test_videos_share_files_across_runs_and_never_move(tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "FILE_VIDEOS", 3)
    for ids in ("ab", "cd", "efg"):
        write_store(tmp_path, dict.fromkeys(ids, squares()))
    homes = maskshed.open(tmp_path).videos(columns=["file"])["file"].to_pylist()
    assert homes == ["000000.parquet"] * 3 + ["000001.parquet"] * 3 + ["000002.parquet"]
    write_store(tmp_path, {"b": squares(7)})
    assert frames_by_video(tmp_path) == dict.fromkeys("acdefg", 4) | {"b": 7}
    assert maskshed.open(tmp_path).videos(columns=["file"])["file"].to_pylist() == homes


def test_a_failure_replaces_a_failure_but_never_results(tmp_path):
    write_store(tmp_path, {"a": squares(), "b": "first cause", "c": "cause"})
    write_store(tmp_path, {"a": "late failure", "b": "second cause", "c": squares()})
    rows = maskshed.open(tmp_path).videos().to_pylist()
    assert [(row["status"], row["error"]) for row in rows] == [
        ("done", None),
        ("failed", "second cause"),
        ("done", None),
    ]
    assert frames_by_video(tmp_path) == {"a": 4, "c": 4}


def test_videos_that_once_failed_do_not_crowd_one_file(tmp_path, monkeypatch):
    write_store(tmp_path, dict.fromkeys("abc", "cause"))
    monkeypatch.setattr(publisher, "FILE_BYTES", 1)
    write_store(tmp_path, dict.fromkeys("abc", squares()))
    write_store(tmp_path, {"b": squares(6), "d": squares()})
    store = maskshed.open(tmp_path)
    assert store.videos()["file"].to_pylist() == [f"00000{number}.parquet" for number in (1, 2, 3, 4)]
    assert pq.read_table(tmp_path / "videos/000000.parquet")["status"].to_pylist() == ["done"] * 3
    assert frames_by_video(tmp_path) == dict.fromkeys("acd", 4) | {"b": 6}
    assert store.labels("b", 5).any()


def test_failing_again_does_not_write_the_masks_again(tmp_path):
    masks = write_store(tmp_path, {"a": squares(), "b": "cause"}) / "masks/000000.parquet"
    before = masks.stat().st_ino, masks.stat().st_mtime_ns
    write_store(tmp_path, {"b": "cause", "c": "cause"})
    assert (masks.stat().st_ino, masks.stat().st_mtime_ns) == before


def test_the_next_run_finds_records_and_prompts(tmp_path):
    prompts = pa.Table.from_pylist([{"frame": 3, "x": 1.5, "y": 2.0, "inside": True}], PROMPTS.remove(0))
    write_store(tmp_path, {"é'\"": squares(), "a": squares(2)}, prompts=prompts, source_fingerprint="f")
    with StoreWriter(tmp_path) as writer:
        assert (writer.stored("é'\"").frames, writer.stored("a").source_fingerprint) == (4, "f")
        assert writer.stored("b") is writer.stored("") is writer.stored("ü") is None
        assert stored_prompts(writer.folder, writer.stored("a")) == prompts


def test_checkpoints_last_until_the_video_is_whole_or_its_job_changes(tmp_path):
    with StoreWriter(tmp_path) as writer:
        work = writer.work("../a")
        work.begin("one")
        work.write_bytes("checkpoint", b"state")
        work.begin("one")
        assert work.read_bytes("checkpoint") == b"state"
        work.begin("two")
        assert work.read_bytes("checkpoint") is None
        work.write_bytes("checkpoint", b"state")
        committed = commit(writer, "../a", squares())
        assert work.read_bytes("checkpoint") is None
        assert work.commit(committed.record) == committed
        assert commit(writer, "../a", squares(2), settings="other").record.masks == 4


@pytest.mark.parametrize("steps", range(17))
def test_a_crash_at_any_step_of_publishing_is_repaired(tmp_path, monkeypatch, steps):
    write_store(tmp_path, {"a": squares(), "b": squares(), "c": "cause"})
    monkeypatch.setattr(publisher, "FILE_VIDEOS", 3)
    allowed = iter(range(steps))

    def dying(method):
        def step(folder, name):
            if "heartbeat" not in name and next(allowed, None) is None:
                raise KeyboardInterrupt
            return method(folder, name)

        return step

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), StoreWriter(tmp_path) as writer:
        videos = [commit(writer, "a", squares(6)), commit(writer, "c", squares(2))]
        patch.setattr(Folder, "writing", dying(Folder.writing))
        patch.setattr(Folder, "remove", dying(Folder.remove))
        for video in videos:
            writer.add(video)
        raise KeyboardInterrupt
    assert frames_by_video(tmp_path) in ({"a": 4, "b": 4}, {"a": 6, "b": 4}, {"a": 6, "b": 4, "c": 2})
    with StoreWriter(tmp_path) as writer:
        assert [writer.stored(name).frames for name in "abc"] == [6, 4, 2]
    assert frames_by_video(tmp_path) == {"a": 6, "b": 4, "c": 2}
    assert len(maskshed.open(tmp_path).videos()) == 3
    assert maskshed.open(tmp_path).shots()["last_frame"].to_pylist() == [5, 3, 1]
    assert files_in(tmp_path / "_work") in ([], ["lock"])


def test_a_live_run_is_not_disturbed_and_a_killed_one_loses_nothing(tmp_path):
    code = """
with StoreWriter(store) as writer:
    commit(writer, "a", squares())
    writer.work("b").begin("job")
    print(flush=True)
    time.sleep(60)
"""
    with in_a_process(code, tmp_path) as run:
        try:
            run.stdout.readline()
            with pytest.raises(StoreError, match=f"another run .process {run.pid}"), StoreWriter(tmp_path):
                pass
            assert maskshed.open(tmp_path).status().run.pid == run.pid
        finally:
            run.send_signal(signal.SIGKILL)
    status = maskshed.open(tmp_path).status()
    assert (status.run, status.unfinished) == (None, 1)
    assert not list((tmp_path / "_work").rglob("*.parquet"))
    write_store(tmp_path, {})
    assert frames_by_video(tmp_path) == {"a": 4}


def test_readers_see_whole_videos_while_a_run_publishes(tmp_path, eager):
    with StoreWriter(tmp_path) as writer:
        store = maskshed.open(tmp_path)
        for number in range(25):
            writer.add(commit(writer, f"{number}", squares()))
            counts = store.sql("SELECT count(rle) AS n FROM masks GROUP BY video_id")["n"].to_pylist()
            assert set(counts) <= {8}
        wait_for(lambda: len(store.videos()) == 25)


def test_a_query_keeps_the_files_that_it_began_with(tmp_path):
    def count_after_a_replacement(db):
        write_store(tmp_path, {"a": squares(9)})
        return db.sql("SELECT count(DISTINCT (frame, rle)) FROM masks").fetchall()

    with session(Folder.at(write_store(tmp_path, {"a": squares()})), count_after_a_replacement) as rows:
        assert rows == [(8,)]


def test_status_counts_what_is_not_published_yet(tmp_path, eager, monkeypatch):
    write_store(tmp_path, {"a": squares(), "b": "was broken"})
    monkeypatch.setattr(StoreWriter, "_publish_if_due", lambda _: None)
    with StoreWriter(tmp_path) as writer:
        writer.add(commit(writer, "b", squares()))
        writer.add(writer.work("c").commit(VideoRecord("c", "c", "failed", "the file is empty")))
        writer.report(Progress(3, 50, {"d": (5, 9)}))
        wait_for(lambda: maskshed.open(tmp_path).status().run.running)
        status = maskshed.open(tmp_path).status()
    assert status.videos == {"done": 2, "damaged": 0, "failed": 1, "skipped": 0}
    assert [(problem.video_id, problem.error) for problem in status.problems] == [("c", "the file is empty")]
    assert status.run.frames_per_s > 0


def test_a_full_disk_is_named_and_leaves_the_store_readable(tmp_path, monkeypatch):
    write_store(tmp_path, {"a": squares()})
    real = pq.ParquetWriter

    def full(_, *arguments, **options):
        return real(pa.OSFile("/dev/full", "w"), *arguments, **options)

    with pytest.raises(StoreError, match="the disk is full"), StoreWriter(tmp_path) as writer:
        writer.add(commit(writer, "b", squares()))
        monkeypatch.setattr(pq, "ParquetWriter", full)
    monkeypatch.undo()
    assert frames_by_video(tmp_path) == {"a": 4}
    write_store(tmp_path, {})
    assert frames_by_video(tmp_path) == {"a": 4, "b": 4}


def test_a_write_that_stops_half_way_leaves_no_short_file(tmp_path):
    write_store(tmp_path, {"a": squares()})
    code = f"""
import resource
with StoreWriter(store) as writer:
    writer.add(commit(writer, "b", squares()))
    resource.setrlimit({resource.RLIMIT_FSIZE}, (1500, 1500))
"""
    with in_a_process(code, tmp_path) as run:
        assert run.wait() == 1
    assert frames_by_video(tmp_path) == {"a": 4}
    assert not files_in(tmp_path / "_work/drafts")


def test_other_folders_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for place, cause in ((tmp_path, "holds notes.txt"), (tmp_path / "notes.txt", "is a file")):
        with pytest.raises(UsageError, match=cause):
            write_store(place, {})
    with pytest.raises(StoreError, match=r"cannot .* the store"):
        write_store(tmp_path / "notes.txt/store", {})
    assert files_in(tmp_path) == ["notes.txt"]
    for place, cause in ((tmp_path, "is not a maskshed store"), (tmp_path / "typo", "does not exist")):
        with pytest.raises(UsageError, match=cause):
            maskshed.open(place)


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "maskshed.json").write_text('{"format_version": 2}')
    for use in (maskshed.open, lambda store: write_store(store, {})):
        with pytest.raises(UsageError, match="upgrade maskshed"):
            use(tmp_path)
