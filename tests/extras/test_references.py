"""Our graph of MobileNet and our steps of SAM, against timm and transformers with the same weights."""

import sys
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from skimage import data
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

from maskshed_stages.core.method import build_method
from maskshed_stages.core.records import Point
from maskshed_stages.models import mobilenet, sam
from maskshed_stages.models.sam_query import SIDE, Query

TORCHVISION = "", ".datasets", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".models"


def normalised(image):
    mean, spread = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return ((torch.tensor(image) / 255 - mean) / spread).permute(2, 0, 1)[None]


@pytest.fixture
def timm(monkeypatch):
    """It imports torchvision, of which its MobileNet uses nothing."""
    for name in TORCHVISION:
        stub = mock.MagicMock(FrozenBatchNorm2d=type("Unused", (), {}), ToTensor=object, __spec__=None)
        monkeypatch.setitem(sys.modules, f"torchvision{name}", stub)
    import timm

    return timm


@torch.inference_mode()
def test_our_graph_of_mobilenet_gives_timms_feature_maps(timm):
    weights, image = build_method("accurate").backbone, np.ascontiguousarray(data.chelsea()[:203, :301])
    file = weights.fetch() / "model.safetensors"
    model = timm.create_model("mobilenetv3_large_100", checkpoint_path=file).eval()
    planes, stages = model.bn1(model.conv_stem(normalised(image))), []
    for stage in model.blocks:
        stages.append(planes := stage(planes))
    expected = *stages[1:3], torch.cat(stages[3:5], 1), stages[5], stages[6].norm(dim=1, keepdim=True)
    for ours, theirs in zip(mobilenet.feature_maps(weights, image), expected, strict=True):
        np.testing.assert_allclose(ours, theirs[0], atol=1e-3 * float(theirs.abs().max()))


@pytest.fixture(scope="module")
def models():
    """Our weights, and transformers' model of them for views of our size. Both compute in float32.

    Without the filter's say among the masks, we choose the one that SAM itself prefers.
    """
    weights = build_method("keyframe").sam
    config = Sam2VideoConfig.from_pretrained(weights.fetch())
    config.image_size = config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [SIDE // 16] * 2
    config.multimask_max_pt_num = 2  # We always choose among three masks, for a box's two corners too.
    with mock.patch.multiple(sam, precision=lambda: torch.float32, AGREEMENT=0.0):
        sam._model.cache_clear()
        yield weights, Sam2VideoModel.from_pretrained(weights.fetch(), config=config).eval()
    sam._model.cache_clear()


def views(count):
    """A cup that moves."""
    for step in range(count):
        yield cv2.resize(data.coffee()[:380, 80 + 12 * step :][:, :380], (SIDE, SIDE))


CUP = cv2.ellipse(np.zeros((SIDE, SIDE), np.float32), (283, 200), (160, 175), 0, 0, 360, 1, cv2.FILLED)
PROMPTS = {
    "mask": ({"given": True}, None, 4),
    "point": ({"points": (Point(280, 190),)}, ([(280, 190)], [1]), 1),
    "box": ({"box": (120, 25, 440, 400)}, ([(120, 25), (440, 400)], [2, 3]), 1),
}
"""Our form of each, the points and labels that transformers takes for it, and the frames to follow."""


@pytest.mark.parametrize("kind", PROMPTS)
def test_our_steps_of_sam_give_the_masks_and_memories_of_its_video_model(models, kind):
    (weights, model), (prompt, clicks, count) = models, PROMPTS[kind]
    video = torch.cat([normalised(view) for view in views(count)])
    session = Sam2VideoInferenceSession(torch.cat([video] * 16), SIDE, SIDE, dtype=torch.float32)
    index, session.obj_with_new_inputs = session.obj_id_to_idx(1), [1]
    if clicks:
        points, labels = torch.tensor([[clicks[0]]]).float(), torch.tensor([[clicks[1]]])
        session.add_point_inputs(index, 0, {"point_coords": points, "point_labels": labels})
    else:
        session.add_mask_inputs(index, 0, torch.tensor(CUP)[None, None])
    memories = []
    for number, view in enumerate(views(count)):
        answer = sam.ask(weights, Query(view, CUP, np.array(memories), **({} if number else prompt)))
        model(session, number)
        theirs = session.output_dict_per_obj[index]["non_" * bool(number) + "cond_frame_outputs"][number]
        assert answer.present and 0.02 < (answer.logits > 0).mean() < 0.9
        np.testing.assert_allclose(answer.logits, theirs["high_res_masks"].squeeze(), atol=0.1)
        memory = torch.cat(
            [theirs[part].float().flatten() for part in ("maskmem_features", "object_pointer")]
        )
        memories.insert(1, expected := memory.reshape(answer.memory.shape).numpy())
        # The one difference: for a given mask, their object pointer may be the one for no object.
        cells = sam.CELLS**2 if kind == "mask" and not number else None
        np.testing.assert_allclose(answer.memory[:cells], expected[:cells], atol=0.05)
