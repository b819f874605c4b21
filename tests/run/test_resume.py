"""Stopping a run anywhere, and giving a command again."""

import contextlib
import itertools
import os
import shutil

import numpy as np
import pyarrow as pa
import pytest

import maskshed
from clips import moving_objects
from maskshed.errors import UsageError
from maskshed.run.codec import Codec
from maskshed.run.job import Tuning
from maskshed.run.journal import Journal
from maskshed_stages.core.evidence import (
    Hint,
    Seed,
)
from maskshed_stages.core.records import Point
from runs import SIZE, contents, edited

pytestmark = pytest.mark.usefixtures("without_ray")


def stop_after(reports):
    count = itertools.count(1)

    def on_progress(progress):
        if next(count) == reports:
            raise KeyboardInterrupt

    return on_progress


def run(*arguments, **options):
    """Returns the run's progress."""
    seen = []
    maskshed.segment(*arguments, on_progress=seen.append, **options)
    return seen[-1]


@pytest.mark.parametrize(
    ("method", "prompted"), [("fast", "masks"), ("region-crf", "masks"), ("fast", "boxes"), ("fast", None)]
)
def test_a_run_that_is_stopped_at_every_checkpoint_ends_with_the_same_rows(
    tmp_path, monkeypatch, method, prompted
):
    clip = edited([12, 24, 14])
    video, prompts = clip.write(tmp_path / "clip.mp4", gop=5), None
    if prompted == "masks":
        prompts = clip.write_masks(tmp_path / "prompts/clip", [7, 16, 30, 49]).parent
    elif prompted == "boxes":
        prompts = tmp_path / "boxes.csv"
        rows = [",".join(map(str, ("clip", t, *clip.box(t)))) for t in range(3, 50, 8)]
        prompts.write_text("\n".join(["video,frame,x0,y0,x1,y1", *rows]))
    options = {"prompts": prompts, "method": method}
    maskshed.segment(video, tmp_path / "unbroken", **options)

    tuning = Tuning(chunk_frames=3, range_frames=10, checkpoint_s=0)
    save, places = Journal.save, set()

    def save_and_stop(journal):
        save(journal)
        if journal.checkpoint.place not in places:
            places.add(journal.checkpoint.place)
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "save", save_and_stop)
    for _ in range(100):
        with contextlib.suppress(KeyboardInterrupt):
            progress = run(video, tmp_path / "broken", tuning=tuning, **options)
            break
    assert len(places) > 15 and progress.frames_done < 5
    assert contents(tmp_path / "broken") == contents(tmp_path / "unbroken")
    assert not list((tmp_path / "broken/_work").rglob("*.checkpoint"))


def test_checkpoints_of_other_prompts_are_not_used(tmp_path):
    clip = moving_objects(20, SIZE, objects=2)
    video, tuning = clip.write(tmp_path / "clip.mp4"), Tuning(chunk_frames=4, checkpoint_s=0)
    with pytest.raises(KeyboardInterrupt):
        maskshed.segment(
            video, tmp_path / "a", mask=clip.truth[0] == 1, tuning=tuning, on_progress=stop_after(4)
        )
    assert list((tmp_path / "a/_work").rglob("*.checkpoint"))
    for store in "ab":
        maskshed.segment(video, tmp_path / store, mask=clip.truth[0] == 2)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_the_codec_keeps_values_and_takes_no_objects():
    codec, rows = Codec(Seed, Hint, Point), pa.table({"a": [1, None]})
    prompt, table, empty = codec.decode(
        codec.encode(
            [Seed(3, Hint(3, points=(Point(1.5, 2),)), np.eye(2, dtype=bool), 1), {7: rows}, np.zeros((0, 4))]
        )
    )
    assert (prompt.mask == np.eye(2)).all() and prompt.hint.points == (Point(1.5, 2),)
    assert table == {7: rows} and empty.shape == (0, 4)
    with pytest.raises(ValueError, match="OBJECT"):
        codec.decode(codec.encode(np.array([print])))


class TestGivingACommandAgain:
    @pytest.fixture(autouse=True)
    def stored(self, tmp_path):
        self.clip, self.videos, self.store = moving_objects(6, SIZE), tmp_path / "videos", tmp_path / "store"
        for name in "a.mp4", "sub/b.mp4":
            self.clip.write(self.videos / name)
        self.options = {"mask": self.clip.truth[0], "method": "region-crf"}
        assert self.again().videos == {"done": 2}
        self.rows = contents(self.store)

    def again(self, **options):
        return run(self.videos, self.store, **self.options | options)

    def test_new_videos_are_added(self):
        self.clip.write(self.videos / "c.mp4")
        assert self.again().videos == {"unchanged": 2, "done": 1}

    def test_touched_or_moved_videos_are_the_same(self, tmp_path):
        self.videos = shutil.move(self.videos, tmp_path / "moved")
        os.utime(tmp_path / "moved/a.mp4", (0, 0))
        assert self.again().videos == {"unchanged": 2}

    def test_the_store_follows_videos_that_have_moved(self, tmp_path):
        before = maskshed.open(self.store).videos().drop_columns("source")
        self.videos = tmp_path / "moved"
        shutil.move(tmp_path / "videos", self.videos)
        lost = maskshed.export(self.store, tmp_path / "lost", "overlay").failures
        assert len(lost) == 2 and "if it has moved" in lost["a.mp4"]
        self.clip.write(self.videos / "c.mp4")
        assert self.again().videos == {"unchanged": 2, "done": 1}
        after = maskshed.open(self.store).videos(where="video_id != 'c.mp4'")
        assert after["source"].to_pylist() == [str(self.videos / name) for name in ("a.mp4", "sub/b.mp4")]
        assert after.drop_columns("source") == before
        assert maskshed.export(self.store, tmp_path / "found", "overlay").videos == 3

    def test_add_keeps_the_settings_of_a_video_that_has_moved(self, tmp_path):
        moved = shutil.move(self.videos / "a.mp4", tmp_path / "a.mp4")
        assert run(moved, self.store, mask=self.clip.truth[3], at=3, add=True).videos == {"done": 1}
        record = maskshed.open(self.store).video("a.mp4")
        assert (record.source, record.method) == (str(moved), "region-crf")

    def test_a_file_of_the_same_size_and_time_is_not_taken_for_a_moved_one(self, tmp_path):
        old, self.videos = self.videos / "a.mp4", tmp_path / "a.mp4"
        self.videos.write_bytes(old.read_bytes().replace(b"x264", b"y264"))
        shutil.copystat(old, self.videos)
        with pytest.raises(UsageError, match="id is taken"):
            self.again()

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({"method": "fast"}, "method region-crf"),
            ({"end": 4}, "end was null"),
            ({"one_shot": True}, "one_shot was null"),
            ({"mask": None, "box": (10, 10, 40, 40)}, "other prompts"),
        ],
    )
    def test_other_choices_are_refused_by_name_until_overwritten(self, options, cause):
        with pytest.raises(UsageError, match=f"a.mp4: .*{cause}.*\n.*sub/b.mp4"):
            self.again(**options)
        assert contents(self.store) == self.rows
        assert self.again(**options, overwrite=True).videos == {"done": 2}
        assert self.again(**options).videos == {"unchanged": 2}

    def test_overwrite_redoes_only_what_has_changed(self):
        moving_objects(8, SIZE).write(self.videos / "a.mp4")
        with pytest.raises(UsageError, match=r"a\.mp4: the source's bytes"):
            self.again()
        assert self.again(overwrite=True).videos == {"unchanged": 1, "done": 1}
        assert len(contents(self.store)[0]) == 14

    def test_another_source_never_takes_an_id(self, tmp_path):
        self.videos = moving_objects(8, SIZE).write(tmp_path / "other/a.mp4")
        with pytest.raises(UsageError, match="id is taken"):
            self.again(overwrite=True)

    def test_add_finds_the_stored_video_and_keeps_its_settings(self):
        self.again(end="0.2s", one_shot=True, overwrite=True)
        before = maskshed.open(self.store).video("sub/b.mp4")
        for expected in "done", "unchanged":
            progress = run(self.videos / "sub/b.mp4", self.store, mask=self.clip.truth[3], at=3, add=True)
            assert progress.videos == {expected: 1}
        store = maskshed.open(self.store)
        after = store.video("sub/b.mp4")
        assert (after.method, after.settings, after.frames) == (before.method, before.settings, 5)
        assert store.prompts("sub/b.mp4")["frame"].to_pylist() == [0, 3] and len(store.videos()) == 2

    def test_a_failed_video_is_tried_again(self):
        (self.videos / "c.mp4").write_bytes(b"not yet")
        assert self.again().videos == {"unchanged": 2, "failed": 1}
        self.clip.write(self.videos / "c.mp4")
        assert self.again().videos == {"unchanged": 2, "done": 1}
        assert set(maskshed.open(self.store).videos()["status"].to_pylist()) == {"done"}
