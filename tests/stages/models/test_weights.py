import importlib.util
import shlex
import sys
from types import SimpleNamespace

import pytest

import maskshed
from maskshed.errors import UsageError
from maskshed_stages.models import weights
from maskshed_stages.models.weights import Weights, require_extra
from runs import launch


@pytest.mark.parametrize(
    ("origin", "wanted"),
    [
        (None, ["maskshed[big]"]),
        ('{"url": "file:///my%20code/m", "dir_info": {}}', ["maskshed[big] @ file:///my%20code/m"]),
        ('{"url": "file:///my%20m", "dir_info": {"editable": true}}', ["--editable", "/my m[big]"]),
        ('{"url": "file:///m.whl", "archive_info": {}}', ["maskshed[big] @ file:///m.whl"]),
        (
            '{"url": "file:///m", "vcs_info": {"vcs": "git", "commit_id": "abc"}}',
            ["maskshed[big] @ git+file:///m@abc"],
        ),
    ],
)
def test_the_install_command_names_this_python_and_where_maskshed_came_from(monkeypatch, origin, wanted):
    monkeypatch.setattr(weights, "distribution", lambda _: SimpleNamespace(read_text=lambda _: origin))
    with pytest.raises(ValueError, match=r"^it needs no_such_module: run ") as raised:
        require_extra("it", "big", "json", "no_such_module")
    command = shlex.split(str(raised.value).partition(": run ")[2])
    assert command == [sys.executable, "-m", "pip", "install", *wanted]


@pytest.mark.parametrize("method", ["accurate", "keyframe"])
def test_a_method_without_its_extra_is_refused_before_any_work(monkeypatch, tmp_path, method):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    (tmp_path / "clip.mp4").write_bytes(b"never read")
    with pytest.raises(UsageError, match=rf"pip install .*\[{method}\]"):
        maskshed.segment(tmp_path / "clip.mp4", tmp_path / "store", method=method)
    assert not (tmp_path / "store").exists()


def test_a_folder_is_used_as_it_is_and_a_wrong_one_says_how_to_fill_it(tmp_path):
    own = Weights("maker/model", folder=tmp_path)
    with pytest.raises(
        ValueError, match=r"hf download maker/model config.json model.safetensors --local-dir"
    ):
        own.fetch()
    (tmp_path / "model").mkdir()
    for name in weights.FILES:
        (tmp_path / "model" / name).touch()
    assert own.fetch() == tmp_path / "model"


def test_fast_imports_nothing_that_reaches_the_network_or_runs_large_models():
    code = """
import sys, numpy, maskshed
maskshed.Tracker().step(numpy.zeros((40, 40, 3), "uint8"), boxes={1: (5, 5, 20, 20)})
print(list({"huggingface_hub", "onnx", "onnxruntime", "torch", "transformers"} & set(sys.modules)))
"""
    output, errors = launch(code=code).communicate()
    assert output.strip() == "[]", errors
