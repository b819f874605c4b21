"""Test videos: frames that carry their number, moving objects with true masks, and ways to save them."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

BITS = 12
PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128, 128, 0, 128, 0, 128, 128, 128, 128, 128]
COLOURS = [(230, 50, 40), (40, 80, 235), (240, 220, 40), (220, 60, 220), (40, 225, 225), (250, 250, 250)]


def write_video(
    path,
    frames,
    codec="libx264",
    *,
    fps=25,
    gop=250,
    bframes=2,
    pix_fmt=None,
    times_ms=None,
    rotation=0,
    mirror=False,
    pixel_aspect=None,
    sound=False,
    options=None,
    container_options=None,
    container_format=None,
):
    """Encode RGB frames. The extension chooses the container. `rotation` is anticlockwise, on display."""
    path, frames = Path(path), list(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = frames[0].shape[:2]
    defaults = {
        "libx264": {"crf": "14", "preset": "veryfast", "sc_threshold": "0", "b_strategy": "0"},
        "libx265": {"crf": "14", "preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
        "libvpx-vp9": {"crf": "10", "cpu-used": "8", "deadline": "realtime"},
    }.get(codec, {"b": "4M"})
    with (
        path.open("w+b") as file,
        av.open(
            str(path) if container_options else file,
            "w",
            container_format,
            container_options=container_options,
        ) as container,
    ):
        settings = defaults | {"g": str(gop), "bf": str(bframes), "threads": "1"} | (options or {})
        stream = container.add_stream(codec, rate=fps, options=settings)
        stream.codec_context.width, stream.codec_context.height = width, height
        stream.codec_context.pix_fmt = pix_fmt or ("yuv444p" if width % 2 or height % 2 else "yuv420p")
        tick = Fraction(1, 1000) if times_ms is not None else 1 / Fraction(fps)
        stream.codec_context.time_base = tick
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect
        if sound:
            _write_tone(container, len(frames) / fps)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = number if times_ms is None else times_ms[number], tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def _write_tone(container, seconds, rate=48000):
    stream = container.add_stream("aac", rate=rate, layout="mono")
    tone = np.sin(np.arange(int(seconds * rate), dtype=np.float32) * (2 * np.pi * 440 / rate)) / 4
    frame = av.AudioFrame.from_ndarray(tone[None].astype(np.float32), format="fltp", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    container.mux(stream.encode(frame) + stream.encode())


def write_frames(folder, frames, name="{:05d}.png", first=0):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(frames, first):
        Image.fromarray(pixels).save(folder / name.format(number))
    return folder


def save_mask(path, labels):
    """Save an image of ids as a palette PNG."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.asarray(labels, np.uint8))
    image.putpalette(PALETTE + [level for index in range(8, 256) for level in (index, 64, 192)])
    image.save(path)
    return path


def texture(width, height, seed=0, grain=6):
    """Smooth colour noise, with detail of about `grain` pixels."""
    rng = np.random.default_rng(seed)
    layers = (
        rng.random((height // cell + 2, width // cell + 2, 3), np.float32) for cell in (grain, 5 * grain)
    )
    total = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (total * 127).clip(0, 255).astype(np.uint8)


def numbered_frames(count, size=(96, 64)):
    """A drifting texture, whose top quarter spells the frame's number in black and white bars."""
    width, height = size
    scene = texture(width, height)
    for number in range(count):
        frame = np.roll(scene, number, axis=1)
        frame[: height // 4] = (255 * (number >> np.arange(width) * BITS // width & 1))[:, None]
        yield frame


def number_of(frame):
    height, width = frame.shape[:2]
    bars = frame[height // 8, ((np.arange(BITS) + 0.5) * width / BITS).astype(int), 1]
    return int((bars > 127) @ (1 << np.arange(BITS)))


@dataclass(frozen=True)
class Clip:
    frames: np.ndarray
    """(T, H, W, 3) uint8."""
    truth: np.ndarray
    """(T, H, W) uint8 ids."""

    def box(self, frame, object_id=1):
        x, y, width, height = cv2.boundingRect((self.truth[frame] == object_id).astype(np.uint8))
        return x, y, x + width, y + height

    def centre(self, frame, object_id=1):
        x0, y0, x1, y1 = self.box(frame, object_id)
        return (x0 + x1) / 2, (y0 + y1) / 2

    def write(self, path, **options):
        return write_video(path, self.frames, **options)

    def write_masks(self, folder, frames=None):
        """Save the truth of these frames, or of all, as `folder/00000.png`."""
        for frame in range(len(self.truth)) if frames is None else frames:
            save_mask(Path(folder) / f"{frame:05d}.png", self.truth[frame])
        return Path(folder)


def moving_objects(frames=12, size=(160, 120), objects=1, seed=0, speed=2.0, pan=0.0):
    """Textured ellipses, each going to and fro in its lane, over a scene that moves `pan` pixels a frame."""
    width, height = size
    scene = texture(width + int(abs(pan) * frames) + 1, height, seed) // 2
    scene[..., 1] += 60
    lane = height / objects
    half_width, half_height = max(width // 9, 2), max(int(min(lane * 0.36, height / 6)), 2)
    skins = [texture(width, height, seed + k + 1, grain=4) // 3 for k in range(objects)]
    clip = Clip(np.empty((frames, height, width, 3), np.uint8), np.zeros((frames, height, width), np.uint8))
    for t in range(frames):
        left = int(abs(pan) * (t if pan > 0 else frames - t))
        clip.frames[t] = scene[:, left : left + width]
        for k, skin in enumerate(skins):
            room = width - 2 * half_width - 8
            travelled = abs((speed * t + room * (1.2 if k % 2 == 0 else 0.2)) % (2 * room) - room)
            x, y = int(half_width + 4 + travelled), int((k + 0.5) * lane)
            cv2.ellipse(clip.truth[t], (x, y), (half_width, half_height), 0, 0, 360, k + 1, -1)
            inside = clip.truth[t] == k + 1
            colour = np.array(COLOURS[k % len(COLOURS)]) * 2 // 3
            clip.frames[t][inside] = np.roll(skin, x, axis=1)[inside] + colour
    return clip


def overlap(first, second):
    """The intersection over union of two boolean masks."""
    return (first & second).sum() / max((first | second).sum(), 1)
