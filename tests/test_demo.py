import re

import numpy as np
from typer.testing import CliRunner

from maskshed.cli import build_app
from maskshed.demo import compose_clip
from maskshed.video.opening import index_video


def test_the_cup_passes_behind_the_cat():
    areas = np.count_nonzero(compose_clip(15, 160, 90).truth == 2, axis=(1, 2))
    assert areas.min() < areas[0] / 2 < 0.9 * areas[-1]


def test_the_demo_scores_well_and_can_be_run_again(tmp_path, shared_ray):
    for _ in range(2):
        result = CliRunner().invoke(build_app(), ["demo", "-o", str(tmp_path)], catch_exceptions=False)
        assert float(re.search(r"J&F ([\d.]+)", result.stdout)[1]) > 75
    assert index_video(re.search(r"Watch: (.*)", result.stdout)[1]).frames == 72
