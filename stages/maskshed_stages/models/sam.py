"""SAM 2.1 (Ravi et al., 2024) on one view of one object, with its memory held by the caller as arrays.

A view is a square of `SIDE` pixels around the object. That is half the side that SAM was trained on, and
costs a quarter in its encoder and a sixteenth in its memory attention, while the object keeps its detail.
Only the process that runs SAM imports this module, and PyTorch with it.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import Sam2VideoConfig, Sam2VideoModel
from transformers.models.sam2_video.modeling_sam2_video import get_1d_sine_pe
from transformers.utils import logging

from maskshed_stages.core.records import Array
from maskshed_stages.models.device import on_gpu
from maskshed_stages.models.mobilenet import MEAN, SPREAD
from maskshed_stages.models.sam_query import SIDE, Answer, Query
from maskshed_stages.models.torch_device import device, precision
from maskshed_stages.models.weights import Weights

CELLS = SIDE // 16
"""Along the side of the coarsest feature map, and of a memory."""
AGREEMENT = 0.5
"""In choosing among SAM's masks, the weight of their overlap with the filter's, beside SAM's own estimate."""
MASK_LOGIT = 10.0


def ask(weights: Weights, query: Query) -> Answer:
    return on_gpu(_answer, weights, query) if torch.backends.cuda.is_built() else _answer(weights, query)


def _answer(weights: Weights, query: Query) -> Answer:
    model = _model(weights)
    with torch.inference_mode():
        pixels = _tensor(model, (query.image - MEAN) / SPREAD).permute(2, 0, 1)[None]
        encoded = model.get_image_features(pixels, return_dict=True)
        *detail, features = (_as_image(level) for level in encoded.fpn_hidden_states)
        recalled = _recall(model, features, encoded.fpn_position_encoding[-1], query.memories)
        masks, qualities, tokens, presence = _decode(model, recalled, detail, query)
        expected = _tensor(model, query.expected, torch.float32)[None, None]
        small, found = functional.avg_pool2d(expected, 4)[0], (masks > 0).float()
        overlaps = (small * found).sum((1, 2)) / (torch.maximum(small, found).sum((1, 2)) + 1)
        best = int((qualities + AGREEMENT * overlaps).argmax())
        logits = functional.interpolate(masks[None, best : best + 1], (SIDE, SIDE), mode="bilinear")
        if query.given:
            logits = MASK_LOGIT * (2 * expected - 1)
        prompted = query.given or query.box or query.points
        mask = (logits > 0).float() if prompted else logits.sigmoid()
        scaled = mask * model.config.sigmoid_scale_for_mem_enc + model.config.sigmoid_bias_for_mem_enc
        spatial = model.memory_encoder(features, scaled.to(model.dtype))[0].flatten(2)[0].T
        pointer = model.object_pointer_proj(tokens[best]).reshape(-1, model.mem_dim)
        return Answer(
            logits[0, 0].cpu().numpy(),
            float(qualities[best]),
            bool(prompted or presence > 0),
            torch.cat([spatial, pointer]).half().cpu().numpy(),
        )


@cache
def _model(weights: Weights) -> Any:
    folder, verbosity = weights.fetch(), logging.get_verbosity()
    logging.set_verbosity_error()  # It warns of its own deprecated names in the model's configuration.
    config: Any = Sam2VideoConfig.from_pretrained(folder)
    config.image_size = config.prompt_encoder_config.image_size = SIDE
    config.memory_attention_rope_feat_sizes = [CELLS, CELLS]
    model: Any = Sam2VideoModel.from_pretrained(folder, config=config, dtype=precision())
    logging.set_verbosity(verbosity)
    return model.to(device())


def _tensor(model: Any, values: Any, dtype: torch.dtype | None = None) -> Tensor:
    return torch.tensor(values, dtype=dtype or model.dtype, device=model.device)


def _as_image(cells: Tensor) -> Tensor:
    """(cells, 1, planes) as (1, planes, side, side)."""
    side = round(len(cells) ** 0.5)
    return cells.reshape(1, side, side, -1).permute(0, 3, 1, 2)


def _recall(model: Any, features: Tensor, places: Tensor, memories: Array) -> Tensor:
    """The features, conditioned on memories: the prompt's, and then the latest ones, newest first."""
    if not len(memories):
        return features + model.no_memory_embedding.view(1, -1, 1, 1)
    held, count = _tensor(model, memories), len(memories)
    spatial, pointers = held[:, : CELLS**2], held[:, CELLS**2 :]
    where = model.memory_encoder.position_encoding(
        (1, model.mem_dim, CELLS, CELLS), model.device, model.dtype
    )
    when = model.memory_temporal_positional_encoding[list(range(-1, count - 1)), 0]
    ages = _tensor(model, [count, *range(1, count)], torch.float32) / (
        model.config.max_object_pointers_in_encoder - 1
    )
    aged = model.temporal_positional_encoding_projection_layer(
        get_1d_sine_pe(ages, model.hidden_dim).to(model.dtype)
    )
    keys = (spatial, pointers), (where.flatten(2).mT + when, aged[:, None].expand_as(pointers))
    memory, positions = (torch.cat([part.flatten(0, 1) for part in parts])[:, None] for parts in keys)
    cells = features.flatten(2).permute(2, 0, 1)
    recalled = model.memory_attention(cells, memory, places, positions, count * pointers.shape[1])
    return _as_image(recalled.reshape(cells.shape))


def _decode(model: Any, features: Tensor, detail: list[Tensor], query: Query) -> tuple[Tensor, ...]:
    """Candidate masks at a quarter of the side, their qualities and tokens, and the odds of presence."""
    points, labels, box, mask = None, None, None, None
    if query.points or not query.box:
        clicks = [(p.x, p.y, int(p.inside)) for p in query.points] or [(0, 0, -1)]
        points = _tensor(model, [[[click[:2] for click in clicks]]], torch.float32)
        labels = _tensor(model, [[[click[2] for click in clicks]]], torch.int32)
    if query.box:
        box = _tensor(model, [[query.box]], torch.float32)
    if query.given:
        mask = model.mask_downsample(_tensor(model, query.expected)[None, None])
    sparse, dense = model.prompt_encoder(points, labels, box, mask)
    places = model.get_image_wide_positional_embeddings()
    masks, qualities, tokens, presence = model.mask_decoder(features, places, sparse, dense, True, detail)
    return masks[0, 0].float(), qualities[0, 0].float(), tokens[0, 0], presence
