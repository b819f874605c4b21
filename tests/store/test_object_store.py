import dataclasses
import json
import threading
import time

import numpy as np
import pytest
from pyarrow.fs import FileSelector

import maskshed
from maskshed.errors import UsageError
from maskshed.store import lease
from maskshed.store.files import Folder, StoreError
from maskshed.store.lease import HEARTBEAT, Heartbeat, Progress
from maskshed.store.writer import StoreWriter
from maskshed.store.zones import Zone
from stores import seal, squares, write_store


@pytest.fixture(autouse=True)
def quick_lease(monkeypatch):
    for name, seconds in {"SETTLE_S": 0, "BEAT_S": 0.1, "SILENCE_S": 0.5}.items():
        monkeypatch.setattr(lease, name, seconds)


def beat_from_elsewhere(url):
    beat = Heartbeat("other", "another-host", 1, 0, 0, time.time(), Progress(), 0, {})
    Folder.at(url).write(HEARTBEAT, json.dumps(dataclasses.asdict(beat)).encode())


def test_writing_resuming_and_reading(s3, tmp_path):
    url = s3.url("my store", "test-key-id:test-secret@")
    with StoreWriter(url) as writer:
        writer.work("a").begin("job")
        writer.add(seal(writer, "a", squares()))
        seal(writer, "b", squares())
        with pytest.raises(StoreError, match="another run"), StoreWriter(url):
            pass
    write_store(url, {"a": squares(6), "c": "broken"})

    store = maskshed.open(url)
    assert store.tracks(where="object_id = 1")["frames_visible"].to_pylist() == [6, 4]
    assert len(store.sql("FROM zone_visits", zones=[Zone("all", [(0, 0), (200, 0), (0, 200)])])) == 4
    assert np.array_equal(store.labels("a", 5), squares(6)[5])
    assert store.status().videos == {"done": 2, "damaged": 0, "failed": 1, "skipped": 0}
    assert maskshed.export(store, tmp_path, "davis", where="frame < 2").frames == 4
    assert "test-secret" not in repr(store) + store._repr_html_()
    left = s3.filesystem.get_file_info(FileSelector(f"{s3.name}/my store/_work", True, recursive=True))
    assert not any(entry.is_file for entry in left)


def test_a_failed_write_uploads_nothing(s3):
    folder = Folder.at(s3.url("store"))
    folder.write("file", b"old")
    with pytest.raises(KeyboardInterrupt), folder.writing("file") as draft:
        draft.write_bytes(b"ha")
        raise KeyboardInterrupt
    assert folder.read("file") == b"old"


def test_a_run_on_another_machine_holds_the_store_only_while_it_beats(s3, monkeypatch):
    url, stop = write_store(s3.url("store"), {}), threading.Event()

    def keep_beating():
        while not stop.wait(0.05):
            beat_from_elsewhere(url)

    beat_from_elsewhere(url)
    other = threading.Thread(target=keep_beating)
    other.start()
    try:
        with pytest.raises(StoreError, match="on another-host"), monkeypatch.context() as patient:
            patient.setattr(lease, "SILENCE_S", 60)
            write_store(url, {})
    finally:
        stop.set()
        other.join()
    assert len(maskshed.open(write_store(url, {"a": squares()})).videos()) == 1


def test_a_run_that_lost_its_lease_publishes_nothing(s3):
    url = s3.url("store")
    with pytest.raises(StoreError, match="taken over"), StoreWriter(url) as writer:
        sealed = seal(writer, "a", squares())
        beat_from_elsewhere(url)
        writer.add(sealed)
    assert len(maskshed.open(url).videos()) == 0


def test_a_prefix_that_holds_something_else(s3):
    s3.put("videos/a.mp4", b"")
    with pytest.raises(UsageError, match=r"holds a\.mp4"):
        write_store(s3.url("videos"), {})
