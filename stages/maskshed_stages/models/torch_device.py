"""Where PyTorch computes, and in which number format. Only the extras import this."""

import torch


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def precision() -> torch.dtype:
    """bfloat16 is twice as fast where the hardware has it, and many times slower where it is emulated."""
    if torch.cuda.is_available():
        halved = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        halved = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if halved else torch.float32
