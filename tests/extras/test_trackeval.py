"""TrackEval reads the `mots` and `ytvis` exports, and finds each a perfect match for itself.

It also gives the HOTA and IDF1 that `evaluate` gives.
"""

import shutil

import numpy as np
import pytest
import trackeval

import maskshed
from stores import squares, write_store


def hota(dataset, sequence, category):
    raw = dataset.get_raw_seq_data("maskshed", sequence)
    data = dataset.get_preprocessed_seq_data(raw, category)
    return data["num_tracker_dets"], np.mean(trackeval.metrics.HOTA().eval_sequence(data)["HOTA"])


def test_mots(tmp_path):
    store = write_store(tmp_path / "store", {"a.mp4": squares(5)})
    out = maskshed.export(store, tmp_path / "trackers/maskshed/data", "mots").folder
    config = {"GT_FOLDER": str(out), "GT_LOC_FORMAT": "{gt_folder}/{seq}.txt", "SEQ_INFO": {"a": 5}}
    config |= {"TRACKERS_FOLDER": str(tmp_path / "trackers"), "SKIP_SPLIT_FOL": True}
    assert hota(trackeval.datasets.MOTSChallenge(config), "a", "pedestrian") == (10, 1)


def test_ytvis(tmp_path):
    labels = squares(5)
    labels[2][labels[2] == 1] = 0
    store = write_store(tmp_path / "store", {"a.mp4": labels}, names={1: "car"})
    out = maskshed.export(store, tmp_path / "truth/youtube_vis_val", "ytvis").folder
    results = tmp_path / "trackers/youtube_vis_val/maskshed/data"
    results.mkdir(parents=True)
    shutil.move(out / "results.json", results)
    config = {
        "GT_FOLDER": f"{tmp_path}/truth/",
        "TRACKERS_FOLDER": f"{tmp_path}/trackers/",
        "SPLIT_TO_EVAL": "val",
    }
    assert hota(trackeval.datasets.YouTubeVIS(config), "a", "car") == (4, 1)


@pytest.mark.parametrize("benchmark", ["MOT15", "MOT17"])
def test_hota_and_idf1(tmp_path, benchmark):
    """Jittered boxes with misses and swapped ids; in MOT17's form, with a distractor and boxes to ignore."""
    random, labels, lines = np.random.default_rng(0), np.zeros((40, 48, 200), np.uint8), []
    for frame, track in np.ndindex(40, 5):
        x = 5 + 30 * track + frame
        counted = int(random.random() > 0.1)
        ending = "-1,-1,-1" if benchmark == "MOT15" else f"{7 if track == 4 else 1},1"
        lines.append(f"{frame + 1},{track + 1},{x},10,20,24,{counted},{ending}\n")
        if random.random() > 0.15:
            dx, dy = random.integers(-5, 6, 2)
            labels[frame, 10 + dy : 34 + dy, x + dx : x + dx + 20] = 1 + (track + frame // 25) % 5
    (tmp_path / "a.txt").write_text("".join(lines))
    store = maskshed.open(write_store(tmp_path / "store", {"a.mp4": labels}, discovered=True))
    (tmp_path / "trackers/maskshed/data").mkdir(parents=True)
    rows = store.sql("SELECT frame + 1, object_id, x0, y0, x1 - x0, y1 - y0, 1 FROM masks WHERE area > 0")
    np.savetxt(tmp_path / "trackers/maskshed/data/a.txt", np.array(rows.columns).T, "%d", ",")
    config = {"GT_FOLDER": str(tmp_path), "GT_LOC_FORMAT": "{gt_folder}/{seq}.txt", "SEQ_INFO": {"a": 40}}
    config |= {"TRACKERS_FOLDER": str(tmp_path / "trackers"), "SKIP_SPLIT_FOL": True, "BENCHMARK": benchmark}
    dataset = trackeval.datasets.MotChallenge2DBox(config)
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("maskshed", "a"), "pedestrian")
    result = maskshed.evaluate(store, tmp_path / "a.txt")
    assert 20 < result.hota < 80
    assert result.hota == pytest.approx(100 * np.mean(trackeval.metrics.HOTA().eval_sequence(data)["HOTA"]))
    assert result.idf1 == pytest.approx(100 * trackeval.metrics.Identity().eval_sequence(data)["IDF1"])
