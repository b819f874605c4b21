"""Checkpoints and pieces that are damaged or lost, between two runs or during one."""

import shutil

import pytest

import maskshed
from maskshed.errors import MaskshedError
from maskshed.run.codec import ChecksumError, Codec
from maskshed.run.job import Tuning
from maskshed.run.journal import Journal
from maskshed.run.passes import Phase
from maskshed.store.work import VideoWork
from runs import contents, edited, local_orders

TUNING = Tuning(chunk_frames=4, range_frames=6, checkpoint_s=0)
HARMS = {
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "flipped": lambda path: path.write_bytes(flipped(path.read_bytes(), 8 * 40)),
    "deleted": lambda path: path.unlink(),
}

pytestmark = pytest.mark.usefixtures("without_ray")


def flipped(data, bit):
    return (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A way to segment a video of two shots, and the rows that must come of it."""
    folder, clip = tmp_path_factory.mktemp("video"), edited([12, 12])
    path = clip.write(folder / "clip.mp4", gop=4)
    prompts = clip.write_masks(folder / "prompts/clip", [9, 20]).parent

    def segment(store, **options):
        maskshed.segment(path, store, prompts=prompts, method="region-crf", tuning=TUNING, **options)
        return contents(store)

    with local_orders():
        return segment, segment(folder / "store")


def after_save(monkeypatch, phase, position, action):
    """Does `action` once, when a checkpoint has been saved at that place."""
    save, actions = Journal.save, [action]

    def save_and_act(journal):
        save(journal)
        place = journal.checkpoint.place
        if actions and (place.phase, place.position) == (phase, position):
            actions.pop()()

    monkeypatch.setattr(Journal, "save", save_and_act)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("kind", ["checkpoint", "forward", "backward"])
def test_the_same_command_redoes_what_was_lost_since(video, tmp_path, monkeypatch, caplog, kind, harm):
    segment, expected = video
    after_save(monkeypatch, Phase.BACKWARD, 5, interrupt)
    with pytest.raises(KeyboardInterrupt):
        segment(tmp_path)
    victim = min(tmp_path.glob(f"_work/unfinished/*/*.{kind}"))
    HARMS[harm](victim)
    assert segment(tmp_path) == expected
    # With no checkpoint, a range looks like one that has not begun.
    assert victim.name in caplog.text or (kind, harm) == ("checkpoint", "deleted")
    assert not list(tmp_path.glob("_work/unfinished/*"))


@pytest.mark.parametrize(
    ("kind", "harm"), [("checkpoint", "deleted"), ("checkpoint", "flipped"), ("backward", "truncated")]
)
def test_a_run_redoes_a_finished_range_that_it_has_lost(video, tmp_path, monkeypatch, caplog, kind, harm):
    segment, expected = video
    victims = []

    def damage():
        victims.append(min(tmp_path.glob(f"_work/unfinished/*/*.{kind}")))
        HARMS[harm](victims[0])

    after_save(monkeypatch, Phase.DONE, 24, damage)
    assert segment(tmp_path) == expected
    assert caplog.text.count(victims[0].name) == 1


def test_a_run_outlives_the_loss_of_all_its_work(video, tmp_path, monkeypatch):
    segment, expected = video
    after_save(monkeypatch, Phase.BACKWARD, 16, lambda: shutil.rmtree(tmp_path / "_work/unfinished"))
    assert segment(tmp_path) == expected


def test_a_store_that_damages_every_write_stops_the_run(video, tmp_path, monkeypatch):
    write = VideoWork.write_bytes
    monkeypatch.setattr(VideoWork, "write_bytes", lambda work, name, data: write(work, name, data[:-1]))
    with pytest.raises(MaskshedError, match="does not keep what is written"):
        video[0](tmp_path)


def test_no_flipped_bit_or_cut_goes_unnoticed():
    data = Codec().encode({"frames": range(3, 9), "text": "abc" * 20})
    cut = [data[:size] for size in range(len(data))]
    for damaged in [*cut, *(flipped(data, bit) for bit in range(8 * len(data)))]:
        with pytest.raises(ChecksumError):
            Codec().decode(damaged)
