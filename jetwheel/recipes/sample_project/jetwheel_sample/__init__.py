"""One CUDA kernel, to prove a toolchain."""

from __future__ import annotations

from array import array

from . import _C
from .version import __version__

__all__ = ["__version__", "gpu_count", "saxpy"]

gpu_count = _C.gpu_count


def saxpy(a: float, x: list[float], y: list[float], device: str = "cpu") -> list[float]:
    """a * x + y, computed on "cpu" or "cuda"."""
    result = array("f", y)
    _C.saxpy(a, array("f", x), result, device == "cuda")
    return list(result)
