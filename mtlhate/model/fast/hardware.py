"""What the machine can do fast."""

import ctypes
import platform
from contextlib import AbstractContextManager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def has_bf16(device: torch.device) -> bool:
    """Return whether the device has native bf16. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY can lower it
    return has_onednn(device) and has_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_fp16(device: torch.device) -> bool:
    """Return whether the device is a GPU with tensor cores, which began with the V100 and the T4."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 7


def fastest_float(device: torch.device) -> str:
    """Return the device's fastest float format. Where it has both half precisions, bf16 wins: it cannot overflow."""
    if has_bf16(device):
        return "bf16"
    return "fp16" if has_fp16(device) else "fp32"


def without_cudnn_attention() -> AbstractContextManager[None]:
    """Keep attention off cuDNN, which stops to build a plan for each new shape of batch."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def has_int8(device: torch.device) -> bool:
    """Return whether the device is an x86 CPU with AVX2 or more, on which int8 is faster than fp32."""
    return has_onednn(device) and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def has_onednn(device: torch.device) -> bool:
    """Return whether the device is an x86 CPU, and torch was built with oneDNN."""
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def seed_device(device: torch.device, seed: int) -> None:
    """Seed the CPU and this device. `torch.manual_seed` seeds every kind of device, which takes a millisecond."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def keep_freed_memory() -> None:
    """Stop glibc from handing freed activations back to the kernel, which makes each step fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
