import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas
import polars
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import maskshed
from maskshed.cli import build_app
from maskshed.errors import UsageError
from maskshed.store import layout
from maskshed.store.zones import Zone
from stores import squares, write_store

ODD = "=cmd('x'), \"é\" [1]%.mp4"
LEFT = [[0, 0], [12, 0], [12, 20], [0, 20]]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Object 1 is hidden on frame 4 of `a.mp4`."""
    hidden = squares(8)
    hidden[4][hidden[4] == 1] = 0
    videos = {"a.mp4": hidden, "0001": squares(8, step=0), ODD: squares(8), "bad.mp4": "the file is empty"}
    folder = tmp_path_factory.mktemp("reader") / "it's [a] frame=7 store"
    return maskshed.open(write_store(folder, videos, names={1: "car"}, confidence=lambda t, _: 1 - t / 10))


def run(*arguments):
    return (
        CliRunner()
        .invoke(build_app(), [str(argument) for argument in arguments], catch_exceptions=False)
        .stdout
    )


def test_tables_with_filters(store):
    rows = store.masks(ODD, where="frame >= 6 AND label = 'car'", columns=["frame", "x0"])
    assert rows.to_pydict() == {"frame": [6, 7], "x0": [14, 16]}
    assert store.sql("SELECT count(*) AS n FROM videos WHERE video_id = ?", [ODD]).to_pylist() == [{"n": 1}]
    assert "<td>48</td>" in store._repr_html_()


def test_arrays_from_many_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "ROW_GROUP_BYTES", 1)
    store = maskshed.open(write_store(tmp_path, {"a": squares(6), "b": squares(6, 3)}, cuts=[3]))
    assert np.array_equal(store.labels("b", 4), squares(6, 3)[4])
    frames, masks = zip(*store.object_masks("a", 1, shot=1), strict=True)
    assert frames == (3, 4, 5)
    assert np.array_equal(masks, squares(6)[3:] == 1)
    with pytest.raises(UsageError, match=r"in shots \[0, 1\]"):
        store.object_masks("a", 1)


def test_asking_for_what_is_not_there(store):
    for video, frame, cause in (("a", 0, "no video"), ("bad.mp4", 0, "is empty"), ("a.mp4", 8, "0 to 7")):
        with pytest.raises(UsageError, match=cause):
            store.labels(video, frame)
    for query, cause in (
        ("SELECT aera FROM masks", "aera"),
        ("FROM zone_visits", "--zones"),
        ("x", "syntax"),
    ):
        with pytest.raises(UsageError, match=cause):
            store.sql(query)


def test_overlap(store):
    first, later = (store.masks(ODD, where=f"frame = {frame}") for frame in (0, 1))
    assert store.overlap(first, later) == pytest.approx(np.array([[80 / 120, 0], [0, 1]]))
    assert store.overlap(first, later[:0]).shape == (2, 0)


def test_tracks(store):
    car, still = store.tracks("a.mp4").to_pylist()
    expected = {
        "first_frame": 0,
        "last_frame": 7,
        "last_seen_s": 0.28,
        "frames_visible": 7,
        "visible_s": 0.28,
    }
    expected |= {"mean_area": 100, "path_length": 10, "speed": 50, "min_confidence": 0.3, "weakest_frame": 7}
    assert {name: car[name] for name in expected} == pytest.approx(expected)
    assert (car["label"], still["path_length"], still["visible_s"]) == ("car", 0, 0.32)


def test_time_visible_follows_a_variable_frame_rate(tmp_path):
    labels = squares(4)
    labels[2:][labels[2:] == 1] = 0
    store = maskshed.open(write_store(tmp_path, {"a": labels}, times=[0, 0.1, 2, 2.1, 2.2]))
    assert store.tracks()["visible_s"].to_pylist() == [2, 2.2]


def visits(store, zones):
    query = (
        "SELECT video_id, object_id, zone, first_frame, last_frame, duration_s FROM zone_visits ORDER BY ALL"
    )
    return [tuple(row.values()) for row in store.sql(query, zones=zones).to_pylist()]


def test_zone_visits(store):
    """The car's centroid runs from x = 7 to 21, through both arms of a U."""
    u = [(6, 0), (10, 0), (10, 15), (12, 15), (12, 0), (18, 0), (18, 20), (6, 20)]
    assert visits(store, [Zone("u", u, "a")]) == [
        ("a.mp4", 1, "u", 0, 1, 0.08),
        ("a.mp4", 1, "u", 3, 5, 0.12),
    ]
    floor = [(0, 38), (64, 38), (64, 48), (0, 48)]
    assert visits(store, [Zone("floor", floor, "00*")]) == []
    assert visits(store, [Zone("floor", floor, "00*", "bottom")]) == [("0001", 2, "floor", 0, 7, 0.32)]
    assert [visit[0] for visit in visits(store, [Zone("left", LEFT)])] == ["0001", ODD, "a.mp4"]
    assert [visit[0] for visit in visits(store, [Zone("left", LEFT, ODD)])] == [ODD]


@pytest.mark.parametrize(
    "text",
    [
        "zone,x,y,video\nleft,0,0,0001\nleft,12,0,0001\nleft,12,20,0001\nleft,0,20,0001\n",
        "\ufeffName; X ;Y;Video\r\nleft;0;0;0001\r\nleft;11,5;0;0001\r\n;;;\r\nleft;6;20;0001",
        f'zone,video,polygon\nleft,0001,"{LEFT}"\n',
        json.dumps({"zone": "left", "video": "0001", "polygon": LEFT}),
        json.dumps([{"name": "left", "video": "0001", "polygon": LEFT}], indent=2),
    ],
)
def test_zone_files(store, tmp_path, text):
    (tmp_path / "zones").write_text(text)
    assert visits(store, tmp_path / "zones") == [("0001", 1, "left", 0, 7, 0.32)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("zone,x,y\nleft,0,0\nleft,9,9\n", "row 2: .* three corners"),
        ("zone,x,y\nleft,0,0\nleft,9,\nleft,9,9", "row 3: .* both x and y"),
        ("zone,x,y\nleft,0,0\nleft,0.5,0\nleft,1,1", "fractions"),
        ("zone,polygon\nleft,1 2 3 4 5 6", "row 2: .* write its polygon as"),
        (f'zone,video,polygon\nleft,typo,"{LEFT}"', "no such video"),
    ],
)
def test_wrong_zone_files(store, tmp_path, text, cause):
    (tmp_path / "zones.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        visits(store, tmp_path / "zones.csv")


def test_query_formats(store, tmp_path):
    query = (
        store.folder.root,
        "SELECT video_id, -frames AS n, '-Ab3.mp4' AS id FROM videos ORDER BY 1 LIMIT 2;",
    )
    rows = [{"video_id": name, "n": -8, "id": "-Ab3.mp4"} for name in ("0001", ODD)]
    assert ODD in run("query", *query)
    assert json.loads(run("query", *query, "--format", "json")) == rows
    run("query", *query, "-o", tmp_path / "rows.parquet")
    assert pq.read_table(tmp_path / "rows.parquet").to_pylist() == rows
    lines = list(csv.reader(io.StringIO(run("query", *query, "--format", "csv"))))
    assert lines[1:] == [["0001", "-8", "-Ab3.mp4"], ["'" + ODD, "-8", "-Ab3.mp4"]]


def test_status_command(store):
    text = run("status", store.folder.root)
    assert "3 done, 1 failed" in text
    assert "bad.mp4: the file is empty" in text
    assert json.loads(run("status", store.folder.root, "--json"))["masks"] == 48


@pytest.mark.parametrize("arguments", [["--help"], ["status", "STORE"], ["query", "STORE", "FROM tracks"]])
def test_light_commands_import_neither_ray_nor_numba(store, arguments):
    arguments = [store.folder.root if word == "STORE" else word for word in arguments]
    command = [sys.executable, "-X", "importtime", "-m", "maskshed", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"ray", "numba", "pandas", "cv2", "av"}


def test_other_tools_read_the_store(tmp_path):
    write_store(tmp_path, {"0001": squares(), "bad": "broken"}, frame_names=["a", "b", "c", "d"])
    for table, count in (("masks", 8), ("videos", 2), ("shots", 1), ("prompts", 0)):
        for rows in (
            pandas.read_parquet(tmp_path / table),
            polars.read_parquet(f"{tmp_path}/{table}/**/*.parquet"),
        ):
            assert len(rows) == count
            assert list(rows["video_id"])[:1] == ["0001"][:count]


def test_ray_data_reads_the_store(tmp_path, shared_ray):
    import ray.data

    store = maskshed.open(write_store(tmp_path, {"0001": squares()}))
    assert sum(row["area"] for row in ray.data.read_parquet(str(tmp_path / "masks")).take_all()) == 1200
    assert store.dataset(columns=["video_id", "area"]).take(1) == [{"video_id": "0001", "area": 100}]
