"""Which runs do without Ray, and what becomes of the caller's process and settings when they do."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import cv2
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import maskshed
from clips import moving_objects, save_mask, write_frames
from maskshed.run import work_items
from maskshed.run.in_process import CRASH_NOTE, InProcessExecutor
from maskshed.run.job import Tuning
from maskshed_stages.papers.region_crf import RegionCrf
from runs import SIZE, contents, launch

CLIP = moving_objects(6, SIZE)
OPTIONS = {"mask": CLIP.truth[0], "method": "region-crf"}


@pytest.fixture
def video(tmp_path):
    return CLIP.write(tmp_path / "clip.mp4")


@pytest.fixture
def on_ray():
    """Stands for the executor on Ray, in a process that has none running. Counts the runs that reach it."""

    def run(job, schedule, on_tick):
        InProcessExecutor(mock.Mock(exists=lambda _: False)).run(job, schedule, on_tick)

    with (
        mock.patch("maskshed.cluster.driver.RayExecutor.run", side_effect=run) as ran,
        mock.patch("ray.is_initialized", return_value=False),
    ):
        yield ran


def test_a_short_video_and_its_correction_never_import_ray(video, tmp_path):
    code = """
import sys, maskshed
for options in {"box": (10, 20, 40, 50)}, {"point": (30, 30), "at": 3, "add": True}:
    assert len(maskshed.segment(*sys.argv[1:], method="region-crf", **options).masks())
assert "ray" not in sys.modules
"""
    run = launch(video, tmp_path / "store", code=code)
    assert "Traceback" not in run.communicate()[1] and run.returncode == 0


def test_a_long_video_goes_to_ray_and_is_indexed_once_but_its_correction_stays(video, tmp_path, on_ray):
    tuning = Tuning(range_frames=3)
    with mock.patch.object(work_items, "make_plan", wraps=work_items.make_plan) as index:
        store = maskshed.segment(video, tmp_path / "store", tuning=tuning, **OPTIONS)
    assert (on_ray.call_count, index.call_count, len(store.masks())) == (1, 1, 6)
    maskshed.segment(video, tmp_path / "store", tuning=tuning, mask=CLIP.truth[4], at=4, add=True)
    assert on_ray.call_count == 1 and len(store.prompts()) == 2


def test_a_collection_and_an_address_go_to_ray(video, tmp_path, on_ray):
    maskshed.segment([video, CLIP.write(tmp_path / "b.mp4")], tmp_path / "two", **OPTIONS)
    maskshed.segment(video, tmp_path / "one", address="auto", **OPTIONS)
    assert on_ray.call_count == 2


def thread_settings():
    pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {cv2.getNumThreads(), pa.cpu_count(), *pools}


def test_overlapping_runs_compute_on_one_thread_and_give_the_settings_back(video, tmp_path, on_ray, request):
    request.addfinalizer(partial(cv2.setNumThreads, cv2.getNumThreads()))
    request.addfinalizer(partial(pa.set_cpu_count, pa.cpu_count()))
    cv2.setNumThreads(3), pa.set_cpu_count(3)
    prepare, seen, second_is_in, first_is_in = RegionCrf.prepare, set(), threading.Event(), threading.Event()

    def noting(method, frame):
        seen.update(thread_settings())
        return prepare(method, frame)

    def segment(name, on_progress):
        maskshed.segment(video, tmp_path / name, on_progress=on_progress, **OPTIONS)

    with threadpool_limits(3), mock.patch.object(RegionCrf, "prepare", noting), ThreadPoolExecutor(1) as pool:
        before = thread_settings()
        first = pool.submit(segment, "first", lambda _: (first_is_in.set(), second_is_in.wait(60)))
        first_is_in.wait(60)
        segment("second", lambda _: (second_is_in.set(), first.result()))
        assert thread_settings() == before and seen == {1} and not on_ray.called
    assert contents(tmp_path / "first") == contents(tmp_path / "second") != ([], [])


def test_a_read_that_hangs_fails_its_video_and_spares_the_process(tmp_path, on_ray):
    os.mkfifo(write_frames(tmp_path / "hangs", CLIP.frames) / "00006.png")
    store = maskshed.segment(tmp_path / "hangs", tmp_path / "store", tuning=Tuning(stall_s=0.5), **OPTIONS)
    assert "reading it hung for 0.5 s" in store.videos()["error"][0].as_py() and not on_ray.called


def test_an_error_of_the_work_fails_its_video_and_one_of_the_caller_is_raised(video, tmp_path, on_ray):
    with mock.patch.object(RegionCrf, "prepare", side_effect=KeyError("a bug")):
        store = maskshed.segment(video, tmp_path / "store", **OPTIONS)
    assert "KeyError: 'a bug'" in store.videos()["error"][0].as_py()
    with pytest.raises(ZeroDivisionError):
        maskshed.segment(video, tmp_path / "store", on_progress=lambda _: 1 / 0, **OPTIONS)
    assert not (tmp_path / "store" / CRASH_NOTE).exists()


CRASHES = """
import resource, signal, maskshed.cli
from maskshed.run import plan
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
plan.index_video = lambda _: signal.raise_signal(signal.SIGSEGV)
maskshed.cli.main()
"""


def test_a_decoder_that_crashes_is_loud_and_the_next_run_goes_to_ray(video, tmp_path, on_ray, caplog):
    mask, store = save_mask(tmp_path / "mask.png", CLIP.truth[0]), tmp_path / "store"
    run = launch("segment", video, "--mask", mask, "--method", "region-crf", "-o", store, code=CRASHES)
    assert "Segmentation fault" in run.communicate()[1] and run.returncode == -signal.SIGSEGV
    assert len(maskshed.segment(video, store, **OPTIONS).masks()) == 6
    assert on_ray.called and "crashed" in caplog.text and not (store / CRASH_NOTE).exists()
