import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from clips import moving_objects, overlap
from maskshed import Tracker
from maskshed_stages.core.method import build_method
from maskshed_stages.segmenter.parameters import Parameters, shipped

VERSION_1 = Path(__file__).with_name("version_1.zip")
"""The parameters of `fast` as the first release shipped them."""


def test_a_copy_of_the_parameters_is_the_same_setting_and_other_networks_are_not(tmp_path):
    graphs = shipped().graphs
    (tmp_path / "same").write_bytes(shipped().to_bytes())
    (tmp_path / "other").write_bytes(
        replace(shipped(), graphs={**graphs, "track": graphs["find"]}).to_bytes()
    )
    same, other = (
        build_method("fast", {"parameters": tmp_path / name}).describe() for name in ("same", "other")
    )
    assert build_method("fast").describe() == same != other


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        (b"", "not a parameters file"),
        (shipped().to_bytes()[:5000], "not a parameters file"),
        (
            replace(shipped(), graphs=dict.fromkeys(shipped().graphs, b"junk")).to_bytes(),
            "not a parameters file",
        ),
        (
            replace(shipped(), cues=dict.fromkeys(shipped().cues, ("smell",))).to_bytes(),
            "cues smell: upgrade",
        ),
    ],
    ids=["missing", "empty", "cut off", "no networks", "later cues"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "mine.zip").write_bytes(content)
    with pytest.raises(ValueError, match=f"mine.zip.*{cause}"):
        build_method("fast", {"parameters": tmp_path / "mine.zip"})


def test_a_file_for_other_cues_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        archive.writestr("about.json", json.dumps({"version": 0}))
    with pytest.raises(ValueError, match=r"version 0.*maskshed fit"):
        Parameters.read(tmp_path / "old.zip")


@pytest.mark.parametrize("prompt", ["mask", "box", "none"])
def test_a_file_of_version_1_still_follows_and_finds_objects(prompt):
    clip, tracker = moving_objects(frames=16), Tracker(settings={"parameters": VERSION_1})
    first = {"mask": {"mask": clip.truth[0]}, "box": {"boxes": {1: clip.box(0)}}, "none": {}}[prompt]
    labels = [tracker.step(frame, **({} if t else first)) for t, frame in enumerate(clip.frames)]
    assert overlap(labels[-1] == 1, clip.truth[-1] == 1) > 0.85


def test_what_an_earlier_release_stored_stays_done_unless_a_users_own_file_differs(tmp_path):
    first = build_method("fast", {"parameters": VERSION_1})
    assert first.describe() == {"parameters": "2bcce38e3d283616"}
    assert build_method().continues(first.describe()) and first.continues(first.describe())
    assert not first.continues(build_method().describe())
    assert not build_method().continues({"parameters": "0123456789abcdef"})
