import io

import numpy as np
import pytest

from clips import moving_objects, number_of, numbered_frames, write_frames, write_video
from maskshed.errors import MaskshedError
from maskshed.io import files
from maskshed.prompts.prompt_set import open_prompts, resolve
from maskshed.video.fingerprints import fingerprint, unchanged
from maskshed.video.manifests import read_manifest
from maskshed.video.opening import index_video
from maskshed.video.sources import find_sources

LOGIN = "some-key:so/me+secret@"


def upload(s3, folder):
    for path in folder.rglob("*.*"):
        s3.put(path.relative_to(folder).as_posix(), path.read_bytes())


def test_videos_frames_prompts_and_manifests_are_read_from_a_bucket(s3, tmp_path):
    clip = moving_objects(4)
    write_video(tmp_path / "in/100% é?.mp4", numbered_frames(4, (160, 120)))
    write_frames(tmp_path / "in/x/bear", numbered_frames(4, (160, 120)))
    clip.write_masks(tmp_path / "first/x/bear", [2])
    (tmp_path / "p.csv").write_text("video,frame,mask\nx/bear,2,first/x/bear/00002.png")
    (tmp_path / "list.csv").write_text("source\nin/x/bear")
    upload(s3, tmp_path)
    movie, folder = sources = list(find_sources([s3.url("in", LOGIN)]))
    assert [source.video_id for source in sources] == ["100% é?.mp4", "x/bear"]
    assert list(find_sources([s3.url("in/*.mp4", LOGIN)])) == [movie]
    assert [source.uri for source in read_manifest(s3.url("list.csv", LOGIN))] == [folder.uri]
    for source in sources:
        video = index_video(source.uri)
        assert [number_of(frame) for frame in video.read(1, backward=True)] == [3, 2, 1]
        assert "secret" not in repr(source) + repr(video)
    for name in ("first", "p.csv"):
        (prompt,) = resolve(open_prompts(s3.url(name)).of(folder), video, video.span()).at(2)
        assert np.array_equal(prompt.mask, clip.truth[2])


def test_a_range_of_frames_fetches_a_range_of_bytes(s3, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 255, (200, 64, 96, 3), np.uint8)
    s3.put("a.mov", write_video(tmp_path / "a.mov", noise, "png", pix_fmt="rgb24").read_bytes())
    video, fetched = index_video(s3.url("a.mov")), []

    class Counting(io.BufferedReader):
        def read(self, size):
            before, data = self.raw.tell(), super().read(size)
            fetched.append(self.raw.tell() - before)
            return data

    monkeypatch.setattr(files.io, "BufferedReader", lambda raw, size: Counting(raw, 1 << 15))
    assert np.array_equal(list(video.read(150, 153)), noise[150:153])
    assert 0 < sum(fetched) < noise.nbytes / 10


def test_an_object_is_changed_when_its_bytes_are(s3):
    s3.put("a.mp4", b"one")
    stored = fingerprint(s3.url("a.mp4"))
    s3.put("a.mp4", b"one")
    assert unchanged(s3.url("a.mp4"), stored)
    s3.put("a.mp4", b"two")
    assert not unchanged(s3.url("a.mp4"), stored)


@pytest.mark.parametrize(
    "read", [index_video, fingerprint, read_manifest, open_prompts, lambda u: find_sources([u])]
)
def test_errors_name_the_object_without_credentials(s3, read):
    with pytest.raises(MaskshedError, match=f"s3://{s3.name}/gone.mp4.*no such file") as caught:
        read(s3.url("gone.mp4", LOGIN))
    assert "secret" not in str(caught.value)
