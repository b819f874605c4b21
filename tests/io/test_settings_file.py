import pytest

from maskshed.errors import UsageError
from maskshed.io.settings import read_settings


@pytest.mark.parametrize(
    "content",
    [
        b"bins = 12\ntemporal_weight = 3.0\n",
        b"\xef\xbb\xbfbins = 12\r\n\r\ntemporal_weight = 3.0",
        b"# Mine\n  Bins=12  # more\ntemporal-weight = 3\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "s.toml").write_bytes(content)
    assert read_settings(tmp_path / "s.toml") == {"bins": 12, "temporal_weight": 3.0}


def test_assignments_overrule_the_file(tmp_path):
    (tmp_path / "s.toml").write_text("bins = 12\nhistory = 2\n")
    settings = read_settings(tmp_path / "s.toml", ["bins = 8", "parameters=a=b.zip"])
    assert settings == {"bins": "8", "history": 2, "parameters": "a=b.zip"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"bins = 12\noversegmenter = grid\n", "line 2"),
        (b"[region-crf]\nbins = 12\n", r"heading \[region-crf\]"),
        (b"max-sweeps = 2\nmax_sweeps = 3\n", "twice"),
        ("bins = 12".encode("utf-16"), "UTF-8"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "s.toml").write_bytes(content)
    with pytest.raises(UsageError, match=f"s.toml: .*{cause}"):
        read_settings(tmp_path / "s.toml")


@pytest.mark.parametrize("assignment", ["bins", "=3", "bins:3"])
def test_an_assignment_needs_a_name_and_an_equals_sign(assignment):
    with pytest.raises(UsageError, match="NAME=VALUE"):
        read_settings(None, [assignment])
