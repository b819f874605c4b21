"""A run, `Tracker` and `preview` share one engine, and so agree."""

import subprocess
import sys

import numpy as np
import pytest

import maskshed
from clips import moving_objects
from maskshed.api.preview import preview
from maskshed.prompts.prompt_set import direct_prompts
from maskshed.video.opening import index_video
from maskshed_stages.core.method import build_method
from maskshed_stages.core.rle import paint
from maskshed_stages.methods.fitted import Fast

pytestmark = pytest.mark.usefixtures("without_ray", "without_survey")
CLIP = moving_objects(20)
LATE = 17
"""So near the end that a run, too, takes its seed from the frames before."""


@pytest.fixture
def seeds(monkeypatch):
    """The masks that each call of `seed` gave."""
    given, seed = [], Fast.seed

    def noting(method, pictures, prompts):
        seeded = seed(method, pictures, prompts)
        given.append([prompt.mask.tolist() for prompt in seeded])
        return seeded

    monkeypatch.setattr(Fast, "seed", noting)
    return given


def test_a_box_after_absent_starts_its_object_anew_everywhere(tmp_path, seeds):
    video = CLIP.write(tmp_path / "a.mp4")
    prompts = tmp_path / "p.csv"
    box, again = (",".join(map(str, CLIP.box(number))) for number in (0, LATE))
    prompts.write_text(
        f"video,frame,object,x0,y0,x1,y1,absent\na,0,1,{box},\na,6,1,,,,,true\na,{LATE},1,{again},"
    )
    store = maskshed.segment(video, tmp_path / "store", prompts=prompts)
    # A run looks ahead for the first seed and `Tracker` cannot, so it is the second that they share.
    from_run = seeds[1]

    seeds.clear()
    steps = {0: {"boxes": {1: CLIP.box(0)}}, 6: {"absent": [1]}, LATE: {"boxes": {1: CLIP.box(LATE)}}}
    tracker, frames = maskshed.Tracker(), index_video(video).read()
    labels = [tracker.step(frame, **steps.get(number, {})) for number, frame in enumerate(frames)]
    preview(index_video(video), LATE, direct_prompts(None, [CLIP.box(LATE)], [], LATE), build_method())
    assert seeds[1:] == [from_run, from_run]
    assert not labels[6].any() and not store.labels("a.mp4", 6).any() and labels[-1].any()


def test_the_masks_after_absent_are_the_same_in_a_run_and_a_tracker(tmp_path):
    video = CLIP.write(tmp_path / "a.mp4")
    prompts = CLIP.write_masks(tmp_path / "prompts/a", [0]).parent
    maskshed.segment(video, tmp_path / "store", prompts=prompts)
    later = tmp_path / "p.csv"
    box = ",".join(map(str, CLIP.box(LATE)))
    later.write_text(f"video,frame,object,x0,y0,x1,y1,absent\na,6,1,,,,,true\na,{LATE},1,{box},")
    store = maskshed.segment(video, tmp_path / "store", prompts=later, add=True)

    steps = {0: {"mask": CLIP.truth[0]}, 6: {"absent": [1]}, LATE: {"boxes": {1: CLIP.box(LATE)}}}
    tracker, frames = maskshed.Tracker(), index_video(video).read()
    labels = [tracker.step(frame, **steps.get(number, {})) for number, frame in enumerate(frames)]
    for number in LATE + 1, LATE + 2:  # Up to the last prompt, a run has a backward pass as well.
        assert labels[number].any() and np.array_equal(labels[number], store.labels("a.mp4", number))


def test_a_tracker_starts_a_box_as_preview_shows_it(tmp_path):
    video = index_video(CLIP.write(tmp_path / "a.mp4"))
    shown = preview(video, 19, direct_prompts(None, [CLIP.box(19)], [], 19), build_method())
    paint(expected := np.zeros((120, 160), int), shown.patches[1], 1)
    tracker = maskshed.Tracker(discover=False)
    for number, frame in enumerate(video.read()):
        labels = tracker.step(frame, boxes={1: CLIP.box(19)} if number == 19 else ())
    assert expected.any() and np.array_equal(labels, expected)


def test_the_engine_needs_neither_ray_nor_the_store():
    code = (
        "import sys, maskshed.run.engine; assert not {'ray', 'pyarrow', 'maskshed.store'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
