"""Reduced precision, where the hardware has it."""

import functools

import torch


@functools.cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 only where it is native: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    features = torch.cpu.get_capabilities()
    is_allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY can forbid it
    return torch.bfloat16 if is_allowed and (features.get("avx512_bf16") or features.get("amx_bf16")) else torch.float32
