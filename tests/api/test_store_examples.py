"""Runs every example of docs/store.md and docs/exports.md, and holds the listed columns to the real ones."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import maskshed
from clips import numbered_frames, save_mask, write_video
from maskshed.cli import build_app
from maskshed.store.zones import Zone
from stores import squares, write_store

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = write_video(tmp_path / "street.mp4", numbered_frames(8, (64, 48)))
    for frame, labels in enumerate(squares(8)):
        save_mask(f"truth/street/{frame:05d}.png", labels)
    videos = {"street.mp4": squares(8), "bad.mp4": "the file is empty"}
    return maskshed.open(write_store("store", videos, source=str(source), names={1: "car"}))


@pytest.mark.parametrize("page", ["store.md", "exports.md"])
def test_examples(store, page):
    blocks = re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```$", (DOCS / page).read_text(), re.M | re.S)
    assert len(blocks) >= 5
    variables = {}
    for language, file_name, text in blocks:
        if file_name:
            Path(file_name).write_text(text)
        elif language == "sql":
            assert len(store.sql(text)), text
        elif language == "python":
            exec(text, variables)
        elif language == "sh":
            for line in text.splitlines():
                result = CliRunner().invoke(build_app(), shlex.split(line)[1:], catch_exceptions=False)
                assert result.exit_code == 0, line
                assert " 0 rows" not in result.stdout


@pytest.mark.parametrize("table", ["masks", "videos", "shots", "prompts", "tracks", "zone_visits"])
def test_every_column_is_described(store, table):
    section = (DOCS / "store.md").read_text().partition(f"### `{table}`")[2].partition("\n#")[0]
    described = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", section, re.M)))
    rows = store.sql(f"FROM {table}", zones=[Zone("any", [(0, 0), (9, 0), (0, 9)])])
    assert sorted(["video_id", *described]) == sorted(rows.column_names)
