import json
import zipfile

import pytest

from maskshed_stages.core.method import build_method
from maskshed_stages.segmenter.parameters import Parameters, shipped


def test_a_copy_of_the_parameters_is_the_same_setting_and_other_networks_are_not(tmp_path):
    graphs = shipped().graphs
    (tmp_path / "same").write_bytes(shipped().to_bytes())
    (tmp_path / "other").write_bytes(Parameters({**graphs, "track": graphs["find"]}, {}).to_bytes())
    same, other = (
        build_method("fast", {"parameters": tmp_path / name}).describe() for name in ("same", "other")
    )
    assert build_method("fast").describe() == same != other


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        (b"", "not a parameters file"),
        (shipped().to_bytes()[:5000], "not a parameters file"),
        (Parameters(dict.fromkeys(shipped().graphs, b"junk"), {}).to_bytes(), "not a parameters file"),
    ],
    ids=["missing", "empty", "cut off", "no networks"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "mine.zip").write_bytes(content)
    with pytest.raises(ValueError, match=f"mine.zip.*{cause}"):
        build_method("fast", {"parameters": tmp_path / "mine.zip"})


def test_a_file_for_other_cues_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        archive.writestr("about.json", json.dumps({"version": 0}))
    with pytest.raises(ValueError, match=r"version 0.*maskshed fit"):
        Parameters.read(tmp_path / "old.zip")
