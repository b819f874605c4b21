"""An object store that fails for a while. The waits are cut short by lowering the number of retries."""

import http.client
import io
import logging
import ntpath
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from clips import number_of, numbered_frames, write_frames, write_video
from maskshed.errors import VideoError
from maskshed.io import buckets, files, heartbeat
from maskshed.video.opening import index_video

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>503: Please reduce your request rate.</Message></Error>"


@pytest.fixture
def flaky(s3):
    """The bucket, behind a server that answers 503 to the requests that `s3.fails(request)` picks."""
    endpoint, s3.fails = s3.endpoint, lambda request: False

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            status, headers = 503, [("Content-Length", str(len(SLOW_DOWN)))]
            body = SLOW_DOWN if self.command == "GET" else b""
            if not s3.fails(self):
                connection = http.client.HTTPConnection(endpoint)
                connection.request(self.command, self.path, headers=dict(self.headers))
                answer = connection.getresponse()
                status, headers, body = answer.status, answer.getheaders(), answer.read()
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        s3.endpoint = f"127.0.0.1:{server.server_port}"
        yield s3
        server.shutdown()


def failing(times):
    left = iter(range(times))
    return lambda request: next(left, None) is not None


def test_a_file_system_keeps_its_patience_in_another_process(flaky):
    flaky.put("a", b"bytes")
    system, path = pickle.loads(pickle.dumps(files.locate(flaky.url("a"))))
    flaky.fails = failing(5)
    assert system.get_file_info(path).size == 5


def test_a_wait_is_announced_and_is_no_hang(flaky, monkeypatch, caplog):
    flaky.put("a", b"bytes")
    beats = []
    monkeypatch.setattr(buckets, "BEAT_S", 0.001)
    monkeypatch.setattr(heartbeat, "listener", lambda: beats.append(1))
    with files.open_file(flaky.url("a", "me:secret@")) as file, caplog.at_level(logging.WARNING):
        beats.clear()
        flaky.fails = lambda request: len(beats) < buckets.SILENT_BEATS
        assert file.read() == b"bytes"
    assert "does not answer" in caplog.text and "secret" not in caplog.text


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_frame_that_cannot_be_fetched_is_no_damage(flaky, tmp_path, monkeypatch, method):
    monkeypatch.setattr(buckets, "S3_RETRIES", 1)
    for path in write_frames(tmp_path, numbered_frames(3)).iterdir():
        flaky.put(f"a/{path.name}", path.read_bytes())
    video, damaged = index_video(flaky.url("a")), []
    flaky.fails = lambda request: request.command == method and "00001" in request.path
    with pytest.raises(VideoError, match=r"00001\.png.*AWS Error"):
        list(video.read(on_damage=damaged.append))
    assert not damaged
    flaky.fails = failing(1)
    assert [number_of(frame) for frame in video.read()] == [0, 1, 2]


@pytest.mark.parametrize("name", ["a.avi", "a.mov"])
def test_a_video_that_cannot_be_fetched_is_no_damage(flaky, tmp_path, monkeypatch, name):
    monkeypatch.setattr(buckets, "S3_RETRIES", 0)
    monkeypatch.setattr(
        files.io, "BufferedReader", lambda raw, size, real=io.BufferedReader: real(raw, 1 << 16)
    )
    noise = np.random.default_rng(0).integers(0, 255, (20, 64, 96, 3), np.uint8)
    flaky.put(name, write_video(tmp_path / name, noise, "png", pix_fmt="rgb24").read_bytes())
    requests, damaged = [], []
    flaky.fails = requests.append
    assert len(list(index_video(flaky.url(name)).read())) == 20
    for count in range(len(requests)):
        seen = iter(range(len(requests) * 2))
        flaky.fails = lambda request, seen=seen, count=count: next(seen) == count
        with pytest.raises(VideoError, match="AWS Error"):
            video = index_video(flaky.url(name))
            assert (video.damage, video.frames) == (None, 20)
            list(video.read(on_damage=damaged.append))
    assert not damaged


def test_keys_have_no_backslashes_on_windows(monkeypatch):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath, fspath=str))
    assert files.child("s3://bucket/a/b?region=r", "../c/d.mp4") == "s3://bucket/a/c/d.mp4?region=r"
    assert files.name_of("s3://bucket/a/b\\c.mp4") == "b\\c.mp4"
