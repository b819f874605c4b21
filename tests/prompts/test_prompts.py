import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from clips import moving_objects, save_mask, write_frames
from maskshed.errors import UsageError, VideoError
from maskshed.prompts.prompt_set import open_prompts, resolve
from maskshed.video.opening import index_video
from maskshed.video.sources import find_sources
from maskshed_stages.core.evidence import (
    Absence,
    Detection,
    Detections,
    Hint,
    MaskPrompt,
)
from maskshed_stages.core.records import Point

CLIP = moving_objects(frames=20, size=(200, 100), objects=2)
CLEAN = """video,frame,object,label,x0,y0,x1,y1,x,y,inside,absent,score
0001,0,1,grey seal,10.5,20,50,60,,,,,0.9
0001,0,1,,,,,,45,25,false,,
0001,12,1,,,,,,,,,true,
0001,12,7,gull,,,,,100,50,,,0.5
"""
EXPECTED = {
    0: [Hint(1, box=(10.5, 20, 50, 60), points=(Point(45, 25, False),), label="grey seal")],
    12: [Absence(1, label="grey seal"), Hint(7, points=(Point(100, 50),), label="gull")],
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name in ("0001.mp4", "b.mp4"):
        CLIP.write(folder / name)
    return folder


@pytest.fixture
def load(videos):
    def load(*arguments, inputs=videos, earlier=None, span=None, **options):
        sources, prompts = find_sources([inputs]), open_prompts(*arguments, **options)
        prompts.check_videos(sources)
        source = next(iter(sources))
        video, given = index_video(source.uri), pickle.loads(pickle.dumps(prompts.of(source)))
        return resolve(given, video, span or video.span(), earlier and earlier.table)

    return load


@pytest.fixture
def table(tmp_path, load):
    def table(text, **options):
        (tmp_path / "p.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "p.csv", **options)

    return table


def by_frame(prompts):
    return {frame: prompts.at(frame) for frame in prompts.frames}


def records():
    options = pyarrow.csv.ConvertOptions(column_types={"video": pa.string()}, strings_can_be_null=True)
    return pyarrow.csv.read_csv(pa.py_buffer(CLEAN.encode()), convert_options=options)


def as_parquet():
    pq.write_table(records(), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "header case": HEADER.upper().replace("OBJECT", "Object ID") + "\n" + BODY,
    "title and blank rows": f"Seals, day 1\n\n{HEADER}\n,,,,\n{BODY}\n\n",
    "floats": CLEAN.replace(",12,1,", ",12.0,1.0,").replace("true", "TRUE"),
    "short rows": "\n".join(line.rstrip(",") for line in CLEAN.splitlines()),
    "index and notes": "\n".join(
        f"{n or ''},{line},{n or 'notes'}" for n, line in enumerate(CLEAN.splitlines())
    ),
    "NA": CLEAN.replace(",,,,,", ",NA,NA,NA,NA,"),
    "twice, in another order": HEADER + "\n" + "\n".join(BODY.splitlines()[::-1]) + "\n" + CLEAN,
    "with extensions": CLEAN.replace("0001,12", "0001.mp4,12"),
    "times": CLEAN.replace("frame", "time_s").replace(",12,", ",0.48,"),
    "JSON Lines": "\n".join(
        json.dumps({k: v for k, v in r.items() if v is not None}) for r in records().to_pylist()
    ),
    "JSON": json.dumps(records().to_pylist(), indent=2),
    "Parquet": as_parquet(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_saved_in_any_way_gives_the_same_prompts(table, way):
    prompts = table(SAVED[way])
    assert by_frame(prompts) == EXPECTED
    assert (prompts.labels, prompts.next_id, prompts.at(1)) == ({1: "grey seal", 7: "gull"}, 8, [])
    assert prompts.digest == table(CLEAN).digest != table(CLEAN.replace("10.5", "11")).digest


BOXES = "video,frame,x0,y0,x1,y1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOXES + "\n1,0,1,2,30,40", "row 3: the video '1' is not among the inputs; did you mean '0001.mp4'"),
        (BOXES + ",0,1,2,30,40", "row 2: the video is empty"),
        (BOXES + "b,1.5,1,2,30,40", "row 2: frame '1.5' is not a whole number"),
        (BOXES + 'b,"1,200",1,2,30,40', "row 2: frame '1,200' may be thousands or a decimal"),
        (BOXES + "b,,1,2,30,40", "row 2: give a frame"),
        (BOXES + "b,0,1,2,wide,40", "row 2: x1 'wide' is not a number"),
        (BOXES + "b,0,1,2,,40", "row 2: a number of the box is missing"),
        (BOXES + "b,0,.1,.2,.5,1.01", "row 2: the box is in fractions of the frame; give --box-format"),
        (BOXES + "b,0,50,50,20,20", "row 2: x1,y1 must lie beyond"),
        (BOXES + "b,0,1,5,2,30,40", "row 2 has 7 cells"),
        (BOXES + "b,0", "row 2: give one of mask"),
        ("video,frame,x,y,w,h\nb,0,5,5,9,9", "give --box-format"),
        ("video,frame,x,y\nb,0,0.5,0.5", "row 2: the point is in fractions"),
        ("video,frame,x,y,absent\nb,0,5,5,yes", "row 2: give only one of"),
        ("video,frame,absent\nb,0,maybe", "row 2: absent 'maybe' is neither true nor false"),
        ("video,frame,x,y,object\nb,0,5,5,0", "row 2: object '0' is the background"),
        ("video,frame,x,y,objct\nb,0,5,5,1", "did you mean object"),
        ("video,frame,x,y,Frame\nb,0,5,5,1", "two columns are called frame"),
        ("video,x,y\nb,5,5", "no frame or time_s column"),
        ("frame,x,y\n0,5,5", "no video column, but there are several videos"),
        ('{"video": "b"}\n{"video": ', "row 2 is not a whole JSON object"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        ("", "empty"),
    ],
)
def test_a_table_of_the_wrong_form_is_refused_by_row_before_any_video_is_read(table, text, message):
    with pytest.raises(UsageError, match=message):
        table(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOXES + "0001,20,1,2,30,40", "row 2: .*frame 20 is past the last frame, 19"),
        (BOXES + "0001,0,190,2,400,40", "row 2: the box 190,2,400,40 lies outside the 200 x 100 frame"),
        ("video,frame,x,y\n0001,0,5,100", "row 2: the point 5,100 lies outside"),
        ("video,frame,x,y\n0001,0,5,5\n0001,4,5,5", "row 3: points on several frames need an object"),
        ("video,frame,x,y,inside\n0001,0,5,5,no", 'row 2: a "not this" point alone'),
        ("video,frame,mask\n0001,0,gone.png", r"row 2: .*gone\.png: no such file"),
        (CLEAN + "0001,0,1,,1,2,30,40", "row 6: object 1 already has a prompt on frame 0 .*row 2"),
        (
            CLEAN + "0001,3,7,tern,1,2,30,40\n0001,4,7,skua,1,2,30,40",
            "row 7: object 7 is 'skua' here, but 'tern'",
        ),
    ],
)
def test_frames_and_bounds_fail_their_video_by_row(table, text, message):
    with pytest.raises(VideoError, match=message):
        table(text)


@pytest.mark.parametrize(
    ("box_format", "columns", "numbers"),
    [
        ("xyxy", "x0,y0,x1,y1", "-4,20,60,103"),
        ("xyxy", "xmin,ymin,xmax,ymax", "-4,20,60,103"),
        ("coco", "x,y,w,h", "-4,20,64,83"),
        ("coco", "bbox", '"[-4, 20, 64, 83]"'),
        ("megadetector", "x0,y0,x1,y1", "-0.02,0.2,0.32,0.83"),
        ("yolo", "cx,cy,width,height", "0.14,0.615,0.32,0.83"),
    ],
)
def test_detectors_boxes_are_converted_clipped_and_filtered(table, box_format, columns, numbers):
    text = f"video,frame,label,score,{columns}\n0001,3,cat,0.5,{numbers}\n0001,4,cat,0.49,{numbers}"
    prompts = table(text, box_format=box_format, min_score=0.5)
    assert by_frame(prompts) == {3: [Detections((Detection((0, 20, 60, 100), "cat", 0.5),))]}


def test_a_tracked_object_gets_the_label_that_it_has_most_often(table):
    rows = (
        f"0001,{frame},4,{name},0.9,1,2,30,40" for frame, name in enumerate(["bus", "truck", "truck", "car"])
    )
    assert table("video,frame,track_id,class,conf,x1,y1,x2,y2\n" + "\n".join(rows)).labels == {4: "truck"}


def test_pixels_are_not_taken_for_fractions(table):
    with pytest.raises(UsageError, match="row 2: the box is in pixels"):
        table(BOXES + "b,0,10,10,20,20", box_format="yolo")


def test_a_video_with_no_prompt_has_none(tmp_path, videos):
    (tmp_path / "p.csv").write_text(CLEAN)
    CLIP.write_masks(tmp_path / "first" / "0001", [0])
    for prompts in (open_prompts(tmp_path / "p.csv"), open_prompts(tmp_path / "first")):
        assert [prompts.of(source) is None for source in find_sources([videos])] == [False, True]


def test_a_tables_masks_lie_beside_it_and_take_its_ids(tmp_path, table):
    save_mask(tmp_path / "masks/one.png", CLIP.truth[0] == 2)
    save_mask(tmp_path / "masks/both.png", CLIP.truth[1])
    prompts = table("video,frame,object,mask\n0001,0,5,masks\\one.png\n0001,1,2,masks/both.png")
    ((first,), (second,)) = prompts.at(0), prompts.at(1)
    assert (first.object_id, second.object_id) == (5, 2)
    assert np.array_equal([first.mask, second.mask], CLIP.truth[:2] == 2)


def test_every_mask_in_a_folder_is_a_prompt_and_an_empty_one_an_absence(tmp_path, load):
    folder = CLIP.write_masks(tmp_path / "0001", [2, 19])
    save_mask(folder / "00005.png", 0 * CLIP.truth[0])
    save_mask(folder / "00009.png", CLIP.truth[9] == 1)
    prompts = load(tmp_path)
    summary = {
        frame: [(p.object_id, isinstance(p, Absence)) for p in at] for frame, at in by_frame(prompts).items()
    }
    both = [(1, False), (2, False)]
    assert summary == {2: both, 5: [(1, True), (2, True)], 9: [(1, False)], 19: both}
    assert np.array_equal(prompts.at(19)[1].mask, CLIP.truth[19] == 2)
    assert load(tmp_path, span=range(3, 12)).frames == [5, 9]


def test_masks_match_the_frames_of_a_folder_by_name(tmp_path, load):
    frames = write_frames(tmp_path / "bear", CLIP.frames[:4], "f{}.jpg", first=1)
    save_mask(tmp_path / "first/bear/f2.png", CLIP.truth[1])
    assert load(tmp_path / "first", inputs=frames).frames == [1]
    assert load(tmp_path / "first/bear", inputs=frames).frames == [1]


@pytest.mark.parametrize(
    ("name", "labels", "error", "message"),
    [
        ("0001/00000.png", 0 * CLIP.truth[0], VideoError, r"00000\.png: an empty mask alone marks no object"),
        ("0001/00020.png", CLIP.truth[0], VideoError, r"00020\.png: .*there is no frame 20"),
        ("0001/first.png", CLIP.truth[0], VideoError, r"first\.png: .*holds no frame number"),
        ("0001/00000.png", CLIP.truth[0, :50], VideoError, r"00000\.png: it is 200 x 50, but the frames are"),
        ("other/00000.png", CLIP.truth[0], UsageError, r"none of the videos; .* like 0001/00000\.png"),
    ],
)
def test_a_wrong_mask_in_a_folder_is_named(tmp_path, load, name, labels, error, message):
    save_mask(tmp_path / name, labels)
    with pytest.raises(error, match=message):
        load(tmp_path)


def test_a_folder_that_could_be_for_two_videos_is_refused(tmp_path, load):
    for name in ("a.mp4", "a.mov"):
        CLIP.write(tmp_path / "videos" / name)
    CLIP.write_masks(tmp_path / "first/a", [0])
    with pytest.raises(VideoError, match=r"several videos go by 'a'; name this one's folder 'a\.mov'"):
        load(tmp_path / "first", inputs=tmp_path / "videos")


def test_each_box_and_point_of_the_options_is_an_object(load):
    prompts = load(boxes=["1,2,30,40"], points=[(50, 50), "5,5,not", "2:70,70"], at="0.2s")
    outside = Point(5, 5, False)
    assert by_frame(prompts) == {
        5: [
            Hint(1, box=(1, 2, 30, 40), points=(outside,)),
            Hint(2, points=(outside, Point(70, 70))),
            Hint(3, points=(outside, Point(50, 50))),
        ]
    }
    assert load(points=["5,5"], span=range(4, 9)).frames == [4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boxes": ["1,2,3"]}, "--box 1,2,3: a box is four numbers"),
        ({"boxes": ["0.1,0.1,0.5,0.5"]}, "fractions"),
        ({"points": ["a,b"]}, "--point a,b: a point is X,Y"),
        ({"at": 3}, "--at places"),
        ({"mask": "gone.png"}, r"gone\.png: no such file"),
        ({"prompts": ".", "points": ["1,2"]}, "either"),
        ({"prompts": ".", "min_score": 0.5}, "applies to a table"),
        ({"box_format": "voc"}, "choose from"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(UsageError, match=message):
        open_prompts(**options)


def test_added_prompts_correct_extend_or_repeat_the_earlier(load):
    first = load(boxes=["1,2,30,40"])
    assert load(boxes=["1,2,30,40"], earlier=first).digest == first.digest

    def after(**options):
        added = by_frame(load(earlier=first, **options))
        return [(frame, p.object_id, p.box, len(p.points)) for frame in added for p in added[frame]]

    old, new = (1, 2, 30, 40), (50, 50, 90, 90)
    assert after(boxes=[new], at=9) == [(0, 1, old, 0), (9, 1, new, 0)]
    assert after(boxes=[new]) == [(0, 1, old, 0), (0, 2, new, 0)]
    assert after(boxes=["1:50,50,90,90"]) == [(0, 1, new, 0)]
    assert after(points=["3,3,not"]) == [(0, 1, old, 1)]
    (replaced,) = load(earlier=first, mask=CLIP.truth[0] == 1).at(0)
    assert isinstance(replaced, MaskPrompt) and replaced.object_id == 1
