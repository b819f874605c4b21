"""Processes that are really killed, writes that really fail, and the rows that come out all the same."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import maskshed
from clips import moving_objects, write_frames, write_video
from maskshed.errors import MaskshedError
from maskshed.run.job import Tuning
from maskshed_stages.papers.region_crf import RegionCrf
from runs import SIZE, contents, descendants, edited, is_alive, launch, local_orders, wait_for

OFTEN = Tuning(chunk_frames=8, checkpoint_s=0.1)


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """A video, its prompts, and the rows of a run that used no Ray at all."""
    folder, clip = tmp_path_factory.mktemp("long"), moving_objects(300)
    video = clip.write(folder / "clip.mp4", gop=30)
    prompts = clip.write_masks(folder / "prompts/clip", [0, 40]).parent
    with local_orders():
        maskshed.segment(video, folder / "store", prompts=prompts)
    return video, prompts, contents(folder / "store")


def pieces(store):
    return list(store.glob("_work/unfinished/*/*.forward"))


def segment_while(action, long, store, **options):
    """Does `action` once the run has written a checkpoint."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(lambda: (wait_for(lambda: pieces(store)), action()))
        maskshed.segment(long[0], store, prompts=long[1], tuning=OFTEN, **options)
        done.result()


@pytest.mark.parametrize("cpus", [1, 2])
def test_actors_and_tasks_give_the_rows_of_one_process(shared_ray, long, tmp_path, cpus):
    segment_while(lambda: wait_for(lambda: descendants(title="ray::FilterActor")), long, tmp_path, cpus=cpus)
    assert contents(tmp_path) == long[2]
    wait_for(lambda: not descendants(title="ray::FilterActor"))


@pytest.mark.parametrize("victim", ["ray::FilterActor", "ray::carry_out", "ray::observe"])
def test_a_killed_process_is_recovered_within_the_run(shared_ray, long, tmp_path, victim):
    segment_while(lambda: wait_for(lambda: descendants(title=victim))[0].kill(), long, tmp_path)
    assert contents(tmp_path) == long[2]


def test_a_write_that_fails_stops_the_run_and_leaves_a_store(shared_ray, long, tmp_path):
    maskshed.segment(moving_objects(3).write(tmp_path / "a.mp4"), tmp_path / "store", box=(10, 40, 50, 80))
    before, limited = contents(tmp_path / "store"), []

    def limit_files():
        limited.extend(descendants(title="ray::carry_out"))
        limited[0].rlimit(psutil.RLIMIT_FSIZE, (100, psutil.RLIM_INFINITY))

    with pytest.raises(MaskshedError, match=r"cannot write to the store .*: File too large"):
        segment_while(limit_files, long, tmp_path / "store")
    limited[0].kill()
    assert contents(tmp_path / "store") == before
    maskshed.segment(long[0], tmp_path / "store", prompts=long[1])
    assert contents(tmp_path / "store")[0][len(before[0]) :] == long[2][0]


def test_videos_that_hang_or_crash_fail_alone(shared_ray, tmp_path):
    clip = moving_objects(4, SIZE)
    clip.write(tmp_path / "videos/good.mp4")
    for name in "crashes", "hangs":
        os.mkfifo(write_frames(tmp_path / "videos" / name, clip.frames) / "00004.png")
    over = threading.Event()

    def crash_its_readers():
        pipe = str(tmp_path / "videos/crashes/00004.png")
        with open(pipe, "r+b", buffering=0):
            while not over.wait(0.02):
                for process in descendants(title="ray::carry_out"):
                    with suppress(psutil.Error, OSError):
                        folder = f"/proc/{process.pid}/fd"
                        if any(os.readlink(f"{folder}/{number}") == pipe for number in os.listdir(folder)):
                            process.kill()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(crash_its_readers)
        try:
            options = {"mask": clip.truth[0], "method": "region-crf", "tuning": Tuning(stall_s=4)}
            store = maskshed.segment(tmp_path / "videos", tmp_path / "store", **options)
        finally:
            over.set()
    assert store.video("good.mp4").status == "done"
    errors = {row["video_id"]: row["error"] for row in store.videos(where="status = 'failed'").to_pylist()}
    assert "hung for 4 s" in errors["hangs"] and "crashed" in errors["crashes"]


def error_of_a_method_with(stage, fault, tmp_path, monkeypatch):
    """The class is made here, so that it is sent to the workers whole."""
    method = type("Faulty", (RegionCrf,), {stage: lambda *_: fault()})({})
    monkeypatch.setattr("maskshed.api.segmenting.build_method", lambda *_: method)
    clip, tuning = moving_objects(5, SIZE), Tuning(chunk_frames=2, stall_s=3)
    video = clip.write(tmp_path / "clip.mp4")
    store = maskshed.segment(video, tmp_path / "store", mask=clip.truth[0], tuning=tuning)
    return store.videos(where="status = 'failed'")["error"][0].as_py()


@pytest.mark.parametrize(
    ("stage", "name"), [("observer", "observe stage"), ("start", "filter"), ("finish", "finish stage")]
)
def test_a_stage_that_hangs_fails_its_video(shared_ray, tmp_path, monkeypatch, stage, name):
    error = error_of_a_method_with(stage, lambda: threading.Event().wait(), tmp_path, monkeypatch)
    assert f"its {name} hung for 3 s" in error


def test_a_crash_after_long_work_is_no_hang(shared_ray, tmp_path, monkeypatch):
    def compute_and_crash():
        end = time.monotonic() + 4
        while time.monotonic() < end:
            pass
        os._exit(1)

    error = error_of_a_method_with("prepare", compute_and_crash, tmp_path, monkeypatch)
    assert "crashed" in error and "hung" not in error


def test_damage_that_a_worker_finds_is_logged_by_the_driver(shared_ray, long, tmp_path, caplog):
    segment_while(lambda: min(pieces(tmp_path)).write_bytes(b"damaged"), long, tmp_path)
    assert contents(tmp_path) == long[2] and ".forward is damaged" in caplog.text


def test_discovery_gives_the_same_rows_on_ray(shared_ray, tmp_path):
    clip = moving_objects(50)
    still = clip.frames[:1].repeat(30, axis=0)
    video = write_video(tmp_path / "clip.mp4", [*still, *clip.frames])
    with local_orders():
        maskshed.segment(video, tmp_path / "local")
    assert len(maskshed.segment(video, tmp_path / "store", tuning=OFTEN).masks()) > 0
    assert contents(tmp_path / "store") == contents(tmp_path / "local")


def test_shots_run_on_different_actors_at_once(shared_ray, tmp_path):
    clip = edited([10, 100, 100])
    video = clip.write(tmp_path / "clip.mp4", gop=10)
    prompts = clip.write_masks(tmp_path / "prompts/clip", [0, 10, 110]).parent
    with ThreadPoolExecutor(1) as thread:
        both = thread.submit(wait_for, lambda: len(descendants(title="ray::FilterActor")) == 2, 60)
        store = maskshed.segment(video, tmp_path / "store", prompts=prompts, tuning=Tuning(range_frames=50))
        both.result()
    assert store.masks()["shot"].to_pylist() == [0] * 10 + [1] * 100 + [2] * 100


SEGMENT_OFTEN = """
import functools, maskshed.cli
from maskshed.api import segmenting
segmenting.Tuning = functools.partial(segmenting.Tuning, chunk_frames=8, checkpoint_s=0.1)
maskshed.cli.main()
"""


def test_a_run_that_is_interrupted_and_then_killed_leaves_nothing_and_goes_on(shared_ray, long, tmp_path):
    store = tmp_path / "store"
    arguments = "segment", long[0], "--prompts", long[1], "-o", store, "--cpus", 1
    for sign in signal.SIGINT, signal.SIGTERM, signal.SIGKILL:
        known = len(pieces(store))
        run = launch(*arguments, code=SEGMENT_OFTEN)
        wait_for(lambda known=known: len(pieces(store)) > known + 1)
        processes = descendants(run.pid)
        for process in [*processes, psutil.Process(run.pid)]:
            with suppress(psutil.NoSuchProcess):
                for connection in process.net_connections():
                    assert all(end.ip.endswith(("127.0.0.1", "::1")) for end in connection[3:5] if end)
        with pytest.raises(MaskshedError, match="run"):
            maskshed.segment(long[0], store, prompts=long[1])
        (os.kill if sign == signal.SIGKILL else os.killpg)(run.pid, sign)
        errors = run.communicate()[1]
        assert "Traceback" not in errors and (sign == signal.SIGKILL or errors.endswith("again to go on.\n"))
        assert run.returncode == (-sign if sign == signal.SIGKILL else 128 + sign)
        wait_for(
            lambda processes=processes: not any(map(is_alive, processes)), 10 if sign == signal.SIGKILL else 1
        )
    seen = []
    maskshed.segment(long[0], store, prompts=long[1], on_progress=seen.append)
    assert contents(store) == long[2] and seen[-1].frames_done < 290
