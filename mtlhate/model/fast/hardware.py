"""What the machine can do fast."""

import ctypes
import platform

import torch

from mtlhate.errors import ConfigError, first_line

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def pick_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ConfigError(f"Cannot use the device '{name}': {first_line(error)}.") from error


def has_bf16(device: torch.device) -> bool:
    """True only where bf16 is native: emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return has_onednn(device) and torch.cpu._is_avx512_bf16_supported()


def has_int8(device: torch.device) -> bool:
    return has_onednn(device) and torch.cpu._is_vnni_supported()


def has_onednn(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def keep_freed_memory() -> None:
    """By default glibc hands freed activations back to the kernel, and each step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
