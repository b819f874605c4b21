import dataclasses
import http.client
import json
import pickle
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
from runs import wait_for
from stores import commit, squares, write_store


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
        writer.add(commit(writer, "a", squares()))
        commit(writer, "b", squares())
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
        committed = commit(writer, "a", squares())
        beat_from_elsewhere(url)
        writer.add(committed)
    assert len(maskshed.open(url).videos()) == 0


def test_a_prefix_that_holds_something_else(s3):
    s3.put("videos/a.mp4", b"")
    with pytest.raises(UsageError, match=r"holds a\.mp4"):
        write_store(s3.url("videos"), {})


@pytest.fixture
def outage(s3):
    """The bucket, behind a server that answers SlowDown to the requests that `s3.fails(request)` picks."""
    endpoint, s3.fails = s3.endpoint, lambda request: False

    class Relay(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers.get("Transfer-Encoding") == "chunked":
                size = int(line := self.rfile.readline(), 16)
                sent += line + self.rfile.read(size + 2)
                if not size:
                    break
            body = b"" if self.command == "HEAD" else b"<Error><Code>SlowDown</Code></Error>"
            status, headers = 503, [("Content-Length", str(len(body)))]
            if not s3.fails(self):
                connection = http.client.HTTPConnection(endpoint, timeout=20)
                connection.request(self.command, self.path, sent, dict(self.headers))
                answer = connection.getresponse()
                status, headers, body = answer.status, answer.getheaders(), answer.read()
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        s3.endpoint = f"127.0.0.1:{server.server_port}"
        yield
        server.shutdown()


@pytest.mark.parametrize("method", ["POST", "PUT", "HEAD", "GET"])
def test_a_worker_waits_out_an_outage(s3, outage, method):
    """pyarrow by itself gives up after three tries."""
    folder, left = pickle.loads(pickle.dumps(Folder.at(s3.url("store")))), iter(range(4))
    s3.fails = lambda request: request.command == method and next(left, None) is not None
    folder.write("big", bytes(11 << 20 if method == "POST" else 5))
    assert not any(folder.read("big")) and next(left, None) is None


def test_a_beat_that_is_held_up_does_not_silence_the_run(s3, outage, monkeypatch):
    monkeypatch.setattr("maskshed.store.writer.BEAT_S", 0.3)
    held, release = threading.Event(), threading.Event()

    def hold_one(request):
        if "heartbeat" in request.path and not held.is_set():
            held.set()
            return release.wait(60)

    with StoreWriter(s3.url("store")) as writer:
        s3.fails = hold_one
        assert held.wait(60)
        since = time.time()
        wait_for(lambda: (beat := Heartbeat.read(writer.folder)) and beat.time > since, 30)
        release.set()
        writer.add(commit(writer, "a", squares()))
    assert len(maskshed.open(s3.url("store")).masks()) == 8


def test_damage_is_named_and_mended(s3):
    url = write_store(s3.url("store"), {"a": squares()})
    s3.put("store/masks/000000.parquet", Folder.at(url).read("masks/000000.parquet")[:-1])
    with pytest.raises(StoreError, match="is cut short"):
        maskshed.open(url).masks()
    assert len(maskshed.open(write_store(url, {"a": squares()})).masks()) == 8
