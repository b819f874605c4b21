"""TrackEval reads the `mots` and `ytvis` exports, and finds each a perfect match for itself."""

import shutil

import numpy as np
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
