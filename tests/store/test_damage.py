"""Table files that are deleted, cut short or corrupted."""

import os
import random
import shutil

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import maskshed
from clips import moving_objects
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.store import checksums
from maskshed.store.files import StoreError
from maskshed.store.writer import StoreWriter
from runs import SIZE, contents, local_orders
from stores import commit, squares, write_store

CLIP = moving_objects(6, SIZE)
FIRST = {"mask": CLIP.truth[0], "method": "region-crf"}


def flip(path, bit=800):
    data = bytearray(path.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    path.write_bytes(data)


HARMS = {
    "is missing": os.remove,
    "is cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "is corrupt": flip,
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Two videos, of which one has a correction."""
    root = tmp_path_factory.mktemp("whole")
    videos = [CLIP.write(root / "videos" / name) for name in ("a.mp4", "b.mp4")]
    with local_orders():
        maskshed.segment(root / "videos", root / "store", **FIRST)
        maskshed.segment(videos[0], root / "store", mask=CLIP.truth[4], at=4, add=True)
    return root


@pytest.fixture
def store(whole, tmp_path, without_ray):
    return shutil.copytree(whole / "store", tmp_path / "store")


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("table", ["masks", "shots", "videos"])
def test_damage_is_named_and_the_same_command_redoes_what_was_lost(whole, store, table, harm):
    name = f"{table}/000000.parquet"
    HARMS[harm](store / name)
    with pytest.raises(StoreError, match=f"{name} {harm}"):
        maskshed.open(store).sql(f"FROM {table}")
    if table != "shots":
        with pytest.raises(StoreError, match=f"{name} {harm}"):
            maskshed.open(store).labels("a.mp4", 0)
    status = maskshed.open(store).status()
    assert (status.damage, status.masks, status.videos["done"]) == ({name: harm}, 0, 0)
    assert f"{name} {harm}" in CliRunner().invoke(build_app(), ["status", str(store)]).stdout

    mended = maskshed.segment(whole / "videos", store, **FIRST)
    assert contents(store) == contents(whole / "store")
    assert mended.prompts() == maskshed.open(whole / "store").prompts()
    assert (mended.status().damage, mended.status().videos["done"]) == ({}, 2)
    assert len(list(store.glob("_work/damaged/*"))) == (harm != "is missing")


def test_a_loss_is_remembered_until_its_video_is_given(whole, store):
    os.remove(store / "masks/000000.parquet")
    (problem,) = maskshed.segment(whole / "videos/b.mp4", store, **FIRST).status().problems
    assert problem.video_id == "a.mp4" and "masks/000000.parquet is missing" in problem.error
    maskshed.segment(whole / "videos", store, **FIRST)
    assert contents(store) == contents(whole / "store")


def test_masks_whose_corrections_were_lost_are_not_replaced_unasked(whole, store):
    os.remove(store / "prompts/000000.parquet")
    with pytest.raises(UsageError, match=r"^refused a\.mp4: its stored prompts were lost[^\n]*$"):
        maskshed.segment(whole / "videos", store, **FIRST)
    assert contents(store) == contents(whole / "store")
    assert len(maskshed.segment(whole / "videos", store, **FIRST, overwrite=True).prompts()) == 2


def test_no_flipped_bit_reads_back_as_other_rows(tmp_path):
    path = write_store(tmp_path, {"a": squares()}) / "masks/000000.parquet"
    store, original = maskshed.open(tmp_path), path.read_bytes()
    rows = store.masks()
    for bit in random.Random(0).sample(range(8 * len(original)), 200):
        path.write_bytes(original)
        flip(path, bit)
        try:
            assert store.masks() == rows
        except StoreError as error:
            assert "is damaged" in str(error)


def test_a_large_file_is_verified_when_it_was_written_to_and_by_every_run(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "SMALL_BYTES", 0)
    path = write_store(tmp_path, {"a": squares()}) / "masks/000000.parquet"
    written_ns = path.stat().st_mtime_ns
    column = pq.read_metadata(path).row_group(0).column(6)
    flip(path, 8 * (column.data_page_offset + column.total_compressed_size - 1))
    assert maskshed.open(tmp_path).status().damage
    os.utime(path, ns=(written_ns, written_ns))
    with pytest.raises(StoreError, match="checksum"):
        maskshed.open(tmp_path).labels("a", 0)
    assert maskshed.open(write_store(tmp_path, {})).status().videos["failed"] == 1


@pytest.mark.parametrize("kind", ["json", "masks"])
def test_a_damaged_video_that_waited_to_be_published_is_passed_over(tmp_path, kind):
    with StoreWriter(tmp_path) as writer:
        commit(writer, "b", squares())
        os.truncate(tmp_path / commit(writer, "a", squares()).name(kind), 40)
    assert maskshed.open(write_store(tmp_path, {})).videos()["video_id"].to_pylist() == ["b"]
