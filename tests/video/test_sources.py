import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maskshed.errors import UsageError
from maskshed.io import files
from maskshed.video.fingerprints import fingerprint, unchanged
from maskshed.video.manifests import read_manifest
from maskshed.video.moments import Moment
from maskshed.video.sources import find_sources


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def ids(*inputs, **options):
    return [source.video_id for source in find_sources(inputs, **options)]


def test_a_tree_gives_its_videos_and_frame_folders_and_passes_over_the_rest(tmp_path):
    wanted = ["100% [é] a='b'.MOV", "a.mp4", "day 2/~b.mkv", "stills/bear"]
    touch(tmp_path, *wanted[:3], "stills/bear/00000.jpg", "stills/bear/00001.jpg", "stills/cover1.jpg")
    touch(
        tmp_path,
        ".DS_Store",
        "._a.mp4",
        "a.srt",
        "a.jpg",
        "IMG_1.JPG",
        "IMG_2.JPG",
        "list.m3u8",
        ".trash/c.mp4",
    )
    touch(
        tmp_path,
        "Thumbnails/1.jpg",
        "Thumbnails/2.jpg",
        "out/maskshed.json",
        "out/d.mp4",
        "first/a/00000.png",
    )
    (tmp_path / "day 2" / "loop").symlink_to(tmp_path)
    sources = list(find_sources([tmp_path], exclude=[tmp_path / "first", None]))
    assert [source.video_id for source in sources] == wanted
    assert [source.uri for source in sources] == [str(tmp_path / name) for name in wanted]


def test_what_is_given_directly_is_named_by_its_last_part(tmp_path):
    touch(tmp_path, "x/a[1].mp4", "x/odd.bin", "bear/b.png", "bear/a.png")
    assert ids(tmp_path / "x/a[1].mp4", tmp_path / "x/odd.bin", f"{tmp_path}/bear/") == [
        "a[1].mp4",
        "odd.bin",
        "bear",
    ]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.mp4", ["a.mp4"]),
        ("*", ["a.mp4", "b.mov", "f", "x/c.mp4", "x/y/d.mp4"]),
        ("**/*.mp4", ["a.mp4", "x/c.mp4", "x/y/d.mp4"]),
        ("x/*/?.mp4", ["y/d.mp4"]),
        ("f/*.jpg", ["f"]),
    ],
)
def test_globs(tmp_path, pattern, expected):
    root = touch(tmp_path / "[2024]", "a.mp4", "b.mov", "x/c.mp4", "x/y/d.mp4", "f/1.jpg", "f/2.jpg")
    assert ids(root / pattern) == expected


def test_names_drop_the_extension_where_that_is_unambiguous(tmp_path):
    touch(tmp_path, "a.mp4", "a.mov", "b.v2.mp4", "b.v2/notes.txt", "c.mp4", "c/1.jpg", "c/2.jpg", "x/a.mp4")
    assert [source.name for source in find_sources([tmp_path])] == [
        "a.mov",
        "a.mp4",
        "b.v2",
        "c",
        "c.mp4",
        "x/a",
    ]
    assert [s.name for s in find_sources([tmp_path / "x", tmp_path / "a.mov"])] == ["a.mp4", "a.mov"]


def test_two_sources_never_share_an_id_but_one_may_be_given_twice(tmp_path):
    touch(tmp_path, "x/a.mp4", "y/a.mp4")
    assert ids(tmp_path / "x", tmp_path / "x/a.mp4") == ["a.mp4"]
    with pytest.raises(UsageError, match=r"x/a\.mp4 and .*y/a\.mp4 would share the id 'a\.mp4'"):
        ids(tmp_path / "x", tmp_path / "y")


def test_the_first_video_comes_before_the_tree_is_listed(tmp_path, monkeypatch):
    touch(tmp_path, *(f"{folder}/a.mp4" for folder in range(50)))
    listed, entries = set(), files.entries
    monkeypatch.setattr(files, "entries", lambda uri, hidden: listed.add(uri) or entries(uri, hidden))
    assert next(iter(find_sources([tmp_path]))).video_id == "0/a.mp4"
    assert len(listed) == 2


def test_wrong_inputs(tmp_path):
    touch(tmp_path, "a.mp4", "empty/notes.txt")
    for name, cause in {
        "none": "no such file",
        "empty": "found no videos",
        "*.mov": "found no videos",
    }.items():
        with pytest.raises(UsageError, match=cause):
            ids(tmp_path / name)
    with pytest.raises(UsageError, match="give a path, or an s3"):
        ids("https://127.0.0.1/a.mp4")
    with pytest.raises(UsageError, match="a path is empty"):
        ids("")
    touch(tmp_path, "f/a1.jpg", "f/a2.jpg")
    with pytest.raises(UsageError, match="give their folder"):
        ids(tmp_path / "f/a1.jpg", tmp_path / "f/a2.jpg")
    with pytest.raises(UsageError, match="all of a folder's frames or none"):
        ids(tmp_path / "f/*2.jpg")
    assert ids(tmp_path / "a.mp4", tmp_path / "gone.mp4") == ["a.mp4", "gone.mp4"]


def test_credentials_are_kept_out_of_text():
    url = "s3://AKIA:se/cr+et@bucket/a b@c.mp4?region=eu&endpoint_override=127.0.0.1:9"
    assert files.public(f"cannot read {url}") == f"cannot read s3://{url[19:]}"
    assert files.public("s3://bucket/a.mp4?access_key=A&secret_key=B") == "s3://bucket/a.mp4"
    assert files.path_of(files.child(files.parent(url), "x/50%?.mp4")) == "bucket/x/50%?.mp4"


@pytest.mark.parametrize("source", ["a.mp4", "frames"])
def test_a_fingerprint_follows_the_bytes_and_not_the_time(tmp_path, source):
    touch(tmp_path, "a.mp4", "frames/1.png", "frames/2.png")
    uri, file = str(tmp_path / source), tmp_path / ("a.mp4" if source == "a.mp4" else "frames/2.png")
    stored = fingerprint(uri)
    os.utime(file, (1, 1))
    assert unchanged(uri, stored)
    file.write_text(file.read_text()[::-1])
    assert not unchanged(uri, stored)


def manifest(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    return list(read_manifest(tmp_path / "list.csv"))


def test_a_manifest(tmp_path):
    text = "Source;Video ID;start;end\nx/a.mp4;;12.0;1:00\n/v/a.mp4;0001;;\n\ns3://b/k/a.mov?region=r;;;\nx/a.mp4;;12.0;1:00"
    assert [(s.video_id, s.name, s.uri, s.start, s.end) for s in manifest(tmp_path, text)] == [
        ("a.mp4", "a.mp4", f"{tmp_path}/x/a.mp4", Moment(12), Moment(seconds=60)),
        ("0001", "0001", "/v/a.mp4", None, None),
        ("a.mov", "a.mov", "s3://b/k/a.mov?region=r", None, None),
    ]


def test_a_parquet_manifest(tmp_path):
    pq.write_table(pa.table({"source": ["a.mp4", "b.mp4"], "start": [3.0, None]}), tmp_path / "m.parquet")
    assert [(s.name, s.start) for s in read_manifest(tmp_path / "m.parquet")] == [
        ("a", Moment(3)),
        ("b", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source\nx/a.mp4\ny/a.mp4\n", "row 3: the id 'a.mp4' is taken by row 2"),
        ("source,start\na.mp4,0\na.mp4,9\n", "row 3: the id 'a.mp4' is taken"),
        ("source,start\na.mp4,1.5\n", "row 2: start '1.5' is neither a frame"),
        ("source,video_id\n,a\n", "row 2: the source is empty"),
        ("source,video_id\na.mp4,../a\n", "row 2: its id is not a path below"),
        ("source,strat\na.mp4,1\n", "did you mean start"),
        ("source\nftp://me:secret@127.0.0.1/a.mp4\n", "row 2: source 'ftp://127.0.0.1/a.mp4' is neither"),
        ("path\na.mp4\n", "found no header row"),
        ("source\n", "no rows"),
    ],
)
def test_a_wrong_manifest_is_refused_by_row(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        manifest(tmp_path, text)


def test_one_file_is_one_video_by_whatever_routes(tmp_path):
    touch(tmp_path, "tree/day1/a.mp4", "tree/day2/b.mp4", "elsewhere/c.mp4")
    tree = tmp_path / "tree"
    (tree / "current").symlink_to(tree / "day2")
    (tree / "c.mp4").symlink_to(tmp_path / "elsewhere/c.mp4")
    assert ids(tree) == ["day1/a.mp4", "day2/b.mp4", "c.mp4"]
    assert ids(tree / "day1", tree, tmp_path / "elsewhere") == ["a.mp4", "day2/b.mp4", "c.mp4"]


@pytest.mark.parametrize(
    ("header", "cells", "start", "end"),
    [
        ("start_frame,end_frame", "3,9.0", Moment(3), Moment(9)),
        ("Start Time,End Time", "3,0:09", Moment(seconds=3), Moment(seconds=9)),
        ("startTime,stop (s)", "1.5s,2.5", Moment(seconds=1.5), Moment(seconds=2.5)),
        ("start_ms,frame_end", "1.5E+03,90", Moment(seconds=1.5), Moment(90)),
        ("from,to", "3,4s", Moment(3), Moment(seconds=4)),
        ("start,start_frame,end_time", ",3,NA", Moment(3), None),
        ("duration,n_frames,start_date,last_modified", "3,4,2024-01-01,x", None, None),
    ],
)
def test_the_columns_of_a_range(tmp_path, header, cells, start, end):
    (source,) = manifest(tmp_path, f"source,{header}\na.mp4,{cells}")
    assert (source.start, source.end) == (start, end)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("first_frame,last_frame", "first_frame seems to give a range"),
        ("start,duration", "duration seems to give a range"),
        ("in,out", "in seems to give a range"),
        ("strat_frame,end", "strat_frame seems to give a range"),
        ("start,start_time", "row 2: give only one of start, start_time"),
    ],
)
def test_no_range_is_dropped_in_silence(tmp_path, header, message):
    with pytest.raises(UsageError, match=message):
        manifest(tmp_path, f"source,{header}\na.mp4,1,2")


@pytest.mark.parametrize("opening", ["[", '{"source":'])
def test_deeply_nested_json_is_refused(tmp_path, opening):
    with pytest.raises(UsageError, match="nested too deeply"):
        manifest(tmp_path, opening * 100_000)
