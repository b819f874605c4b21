"""The pipeline's side of discovery, with a method whose every answer is known."""

from dataclasses import dataclass

import numpy as np
import pytest

import maskshed
from clips import write_frames
from maskshed.errors import UsageError
from maskshed.run.job import Tuning
from maskshed_stages.core import method
from maskshed_stages.core.evidence import (
    Discovery,
)
from maskshed_stages.core.records import Beliefs, Patch
from runs import contents

pytestmark = pytest.mark.usefixtures("without_ray")
NOTICED_AFTER, REACH = 6, 30


@dataclass(frozen=True)
class Seen:
    regions: np.ndarray


class Spotter(method.Method, method.Observer):
    """The object is whatever is white. A search notices it late."""

    context, regions_follow_flow, can_search = 0, False, True
    observed = 0

    def __init__(self, settings):
        pass

    def describe(self):
        return {}

    def prepare(self, frame):
        return Seen((frame[..., 0] > 200).astype(np.int32))

    def observer(self):
        return self

    def prime(self, picture):
        pass

    def observe(self, picture):
        Spotter.observed += 1
        return picture

    def start(self, search=None, state=None, survey=None):
        return Spotting(search, state)

    def finish(self, picture, observation, beliefs):
        return [Patch(0, 0, row[picture.regions] > 127) for row in beliefs.probability]


class Spotting(method.Filter):
    def __init__(self, search, state):
        self.search = search
        self.live, self.count, self.found = state["all"].tolist() if state else (0, 0, 0)

    def step(self, observation, prompts=()):
        white = observation.regions > 0
        if self.search and self.search.ignore is not None:
            white &= ~self.search.ignore
        visible = white.sum() >= ((self.search and self.search.min_area) or 1)
        handovers = ()
        self.live = prompts[0].object_id if prompts else self.live
        if self.search:
            self.count = self.count + 1 if visible else 0
            self.live *= bool(visible)
            if self.count == NOTICED_AFTER:
                self.live, self.found = self.search.first_id + self.found, self.found + 1
                handovers = (Discovery(self.live, white, 1.0, REACH),)
        count = int(self.live > 0)
        return Beliefs(
            np.full(count, self.live),
            np.full((count, 2), [0, 255], np.uint8),
            np.full((count, 4), 1 if visible else np.nan, np.float32),
            np.zeros((count, 2), np.float32),
            np.ones(count, np.float32),
            np.zeros(count, np.int32),
            handovers,
        )

    def retire(self, object_id):
        self.live = 0

    def save(self):
        return {"all": np.array([self.live, self.count, self.found])}


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.setattr("maskshed.api.segmenting.build_method", lambda name, settings: Spotter(settings))
    monkeypatch.setattr(Spotter, "observed", 0)
    frames = np.zeros((180, 16, 16, 3), np.uint8)
    frames[20:40, 2:6, 2:6] = frames[120:150, 8:14, 8:14] = 255
    folder = write_frames(tmp_path / "clip", frames)

    def run(name="store", **options):
        store = maskshed.segment(folder, tmp_path / name, method="spotter", one_shot=True, **options)
        return store.sql(
            "select object_id, list(frame order by frame) from masks group by 1 order by 1"
        ).to_pylist()

    return run


def frames_of(tracks):
    return [list(track.values())[1] for track in tracks]


def test_an_object_is_followed_back_to_where_it_appeared_and_no_further(search):
    assert frames_of(search(tuning=Tuning(chunk_frames=2))) == [[*range(20, 40)], [*range(120, 150)]]
    assert Spotter.observed < 180 + 2 * 18


def test_discovered_rows_do_not_depend_on_chunks(search, tmp_path):
    search("small", tuning=Tuning(chunk_frames=3, checkpoint_s=0))
    search("large")
    assert contents(tmp_path / "small") == contents(tmp_path / "large")


@pytest.mark.parametrize(
    "options", [{"ignore": "0,0,7,7"}, {"ignore": np.eye(16)[:8].sum(0) * np.ones((16, 1))}, {"min_area": 20}]
)
def test_ignore_and_min_area_reach_the_filter(search, options):
    assert frames_of(search(**options)) == [[*range(120, 150)]]


def test_a_video_with_nothing_in_it_is_done(search, tmp_path):
    assert search(min_area=1000) == []
    assert maskshed.open(tmp_path / "store").video("clip").status == "done"


def test_ignore_is_refused_where_it_would_do_nothing(search):
    with pytest.raises(UsageError, match="--discover"):
        search(ignore=(0, 0, 7, 7), box=(2, 2, 6, 6))
