import json
import subprocess
import sys

import pytest

import maskshed
from clips import moving_objects, save_mask
from maskshed.cli import main
from runs import SIZE, edited


@pytest.fixture
def segment(without_ray, tmp_path, monkeypatch, capsys):
    clip = moving_objects(5, SIZE)
    clip.write(tmp_path / "videos/a.mp4")
    save_mask(tmp_path / "mask.png", clip.truth[0])
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["maskshed", "segment", "-o", "store", *arguments.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_the_summary_goes_to_standard_output(segment):
    code, output, errors = segment("videos --mask mask.png")
    assert code == 0 and "1 video: 1 done\n5 masks of 1 object in 1 shot" in output
    assert "frames/s" in errors and "left" in errors
    assert "1 already stored" in segment("videos --mask mask.png")[1]


def test_each_bad_video_gets_one_line_and_the_others_go_on(segment, tmp_path):
    (tmp_path / "videos/b.mp4").write_text("no video")
    moving_objects(3, (64, 48)).write(tmp_path / "videos/c.mp4")
    code, output, errors = segment("videos missing.mp4 --mask mask.png")
    failures = sorted(line for line in errors.splitlines() if line.startswith("failed"))
    assert code == 1 and "1 done, 3 failed" in output and len(failures) == 3
    for name in "b.mp4", "c.mp4", "missing.mp4":
        assert sum(name in line for line in failures) == 1
    assert any("mask.png" in line for line in failures)


def test_videos_with_no_prompt_are_skipped(segment, tmp_path):
    clip = edited([10, 10])
    clip.write(tmp_path / "videos/b.mp4")
    clip.write_masks(tmp_path / "prompts/b", [0])
    code, output, _ = segment("videos --prompts prompts")
    assert code == 0 and "1 done, 1 skipped" in output and "--one-shot" in output
    assert maskshed.open("store").videos(where="status = 'skipped'")["video_id"].to_pylist() == ["a.mp4"]


def test_a_manifest_gives_ids_and_ranges(segment, tmp_path):
    (tmp_path / "list.csv").write_text("source,video_id,start,end\nvideos/a.mp4,x,,2\nvideos/a.mp4,y,2,\n")
    assert segment("--manifest list.csv --box 10,20,40,50 --point 2:60,30 --point 2:5,5,not")[0] == 0
    rows = maskshed.open("store").sql(
        "select video_id, min(frame), count(*) from masks group by 1 order by 1"
    )
    assert list(rows.to_pydict().values()) == [["x", "y"], [0, 2], [4, 6]]


def test_settings_are_recorded(segment, tmp_path):
    (tmp_path / "settings.toml").write_text("layers = 5")
    assert segment("videos --method pixel-map --settings settings.toml --layers 3")[0] == 0
    assert json.loads(maskshed.open("store").video("a.mp4").settings)["layers"] == 3
    code, _, errors = segment("videos --method pixel-map --set layers=4")
    assert code == 2 and "a.mp4" in errors and "layers was 3" in errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give videos"),
        ("nowhere", "no such file"),
        ("videos --manifest list.csv", "not both"),
        ("videos --method fats", "choose from"),
        ("videos --method region-crf", "cannot find objects"),
        ("videos --set paramters=x", "nearest"),
        ("videos --parameters nowhere.zip", "nowhere.zip"),
        ("videos --box 1,2,3", "four numbers"),
        ("videos --ignore 9,9,2,2", "--ignore"),
        ("videos --ignore nowhere.png", "nowhere.png"),
        ("videos --start soon", "soon"),
        ("videos --start 9 --end 3", "--end"),
        ("videos --cpus 0", "--cpus"),
        ("videos --add", "--add needs"),
        ("videos --add --afresh --mask mask.png", "one of the two"),
    ],
)
def test_wrong_usage_is_one_line_and_makes_no_store(segment, tmp_path, arguments, cause):
    code, output, errors = segment(arguments)
    assert (code, output) == (2, "") and cause in errors and errors.count("\n") == 1
    assert not (tmp_path / "store").exists()


def test_help_and_the_package_import_nothing_heavy():
    code = "import sys, maskshed.cli as c; c.build_app(); print({'ray', 'numba', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
