"""What the machine can do fast."""

import ctypes
import platform

import torch

from mtlhate.errors import ConfigError, first_line

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """Return the named device, or for "auto" the GPU where there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ConfigError(f"Cannot use the device '{name}': {first_line(error)}.") from error


def has_bf16(device: torch.device) -> bool:
    """Return whether the device has native bf16. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return has_onednn(device) and _has_avx512("bf16")


def has_int8(device: torch.device) -> bool:
    """Return whether the device has the VNNI instructions, without which oneDNN's int8 sums overflow."""
    return has_onednn(device) and _has_avx512("vnni")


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


def _has_avx512(extension: str) -> bool:
    allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY can lower it
    return allowed and bool(torch.cpu.get_capabilities().get(f"avx512_{extension}"))
