"""A prompt on an object that was detected or discovered takes that object over, and makes no second one."""

import numpy as np
import pytest

import maskshed
from clips import moving_objects, overlap

CLIP = moving_objects(frames=40, objects=2)


@pytest.mark.parametrize("detections", [True, False])
def test_a_corrected_object_has_one_id_throughout(tmp_path, without_ray, detections):
    video, table = CLIP.write(tmp_path / "a.mp4"), tmp_path / "boxes.csv"
    rows = (f"{t},ball,{','.join(map(str, CLIP.box(t, k)))}" for t in range(0, 40, 10) for k in (1, 2))
    table.write_text("frame,label,x0,y0,x1,y1\n" + "\n".join(rows))
    maskshed.segment(video, tmp_path / "store", prompts=table if detections else None)
    store = maskshed.segment(video, tmp_path / "store", mask=9 * (CLIP.truth[25] == 2), at=25, add=True)
    tracks = store.sql("select distinct object_id, label from masks order by 1").to_pydict()
    assert tracks == {"object_id": [9, 10], "label": ["ball" if detections else None] * 2}
    for frame in (5, 15, 24, 35):
        labels = store.labels("a.mp4", frame)
        assert (
            np.min(
                [overlap(labels == 9, CLIP.truth[frame] == 2), overlap(labels == 10, CLIP.truth[frame] == 1)]
            )
            > 0.6
        )
