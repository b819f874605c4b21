"""Runs the examples of the how-to page, in order, and checks what they stored."""

import re
import shlex
from pathlib import Path

import numpy as np
from PIL import Image
from typer.testing import CliRunner

import maskshed
from clips import moving_objects, overlap, save_mask
from maskshed.cli import build_app

PAGE = Path(__file__).parents[2] / "docs" / "choose-what-to-segment.md"
CLIP = moving_objects(frames=24, objects=2)


def run(line):
    result = CliRunner().invoke(build_app(), shlex.split(line)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def followed(store, object_id, true_id, frames=range(0, 24, 4)):
    """The mean overlap of a stored object with a true one."""
    store = maskshed.open(store)
    masks = (store.labels("pond.mp4", frame) == object_id for frame in frames)
    return np.mean(
        [overlap(mask, CLIP.truth[frame] == true_id) for frame, mask in zip(frames, masks, strict=True)]
    )


def objects(store):
    rows = maskshed.open(store).sql("select distinct object_id, label from masks order by 1")
    return [tuple(row.values()) for row in rows.to_pylist()]


def test_the_examples(tmp_path, monkeypatch, without_ray):
    monkeypatch.chdir(tmp_path)
    CLIP.write("clips/pond.mp4")
    CLIP.write_masks("drawn/pond", [0])
    save_mask("drawn/swan-12.png", CLIP.truth[12] == 1)
    script = {}
    blocks = re.findall(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    for file_name, language, text in blocks:
        if language == "sh":
            for line in text.splitlines():
                run(line)
        elif language == "python":
            exec(text, script)
        else:
            Path(file_name).write_text(text)

    assert objects("found")
    assert np.ptp(np.array(Image.open("look.png"), int) - Image.open("grid.png")) > 0
    for store in ("clicked", "masked", "drawn-store", "detected"):
        assert min(followed(store, 1, 1), followed(store, 2, 2)) > 0.6, store
    assert followed("boxed", 1, 1) > 0.6
    assert sorted(set(maskshed.open("boxed").prompts()["frame"].to_pylist())) == [10, 20]
    assert objects("listed") == [(1, "swan"), (7, "duck")]
    assert (followed("listed", 1, 1, [12]), followed("listed", 7, 2, [23])) == (1, 0)
    assert followed("listed", 7, 2, [0, 5, 10]) > 0.6
    assert objects("detected") == [(1, "bird"), (2, "bird")]
    assert overlap(script["labels"] == 1, CLIP.truth[-1] == 1) > 0.6
