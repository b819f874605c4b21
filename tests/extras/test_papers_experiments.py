"""The papers' experiments and their notebook, on generated clips."""

import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from clips import moving_objects

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed, name in enumerate(["ant", "bee"]):
        clip = moving_objects(frames=5, size=(96, 72), seed=seed)
        clip.write(folder / f"davis-train/videos/{name}.mp4")
        clip.write_masks(folder / f"davis-train/truth/{name}")
    for name in ("coastguard", "flower-garden"):
        moving_objects(frames=61, objects=2, pan=1).write(folder / f"videos/{name}.mp4")
    return folder


def experiment(*arguments):
    command = [sys.executable, "-m", "benchmarks.papers", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_a_command_prints_the_chosen_rows_and_saves_each_frame(data, tmp_path):
    done = experiment("terms", data, "--only", "full", "--csv", tmp_path / "frames.csv")
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["error", "full"]
    frames = pd.read_csv(tmp_path / "frames.csv")
    assert list(zip(frames["clip"], frames["frame"], strict=True)) == [
        (c, n) for c in ("ant", "bee") for n in (1, 2, 3)
    ]
    assert frames["error"].to_numpy() == pytest.approx(frames["false_positive"] + frames["false_negative"])
    assert frames["J&F"].min() > 60


def test_fast_is_not_scored_on_davis_without_parameters_that_hold_each_clip_out(data):
    done = experiment("terms", data, "--only", "fast")
    assert done.returncode == 2
    assert "fold parameters" in done.stderr


def test_the_notebook_draws_every_experiment(data, monkeypatch):
    monkeypatch.setenv("MASKSHED_DATA", str(data))
    notebook = nbformat.read(ROOT / "notebooks/papers.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT / "notebooks"}}).execute()
    shown = [
        {kind for output in cell.get("outputs", []) for kind in output.get("data", {})}
        for cell in notebook.cells
    ]
    assert sum({"image/png", "text/html"} <= kinds for kinds in shown) == 7
