"""CUDA PyTorch wheels that are known to fit an NVIDIA Jetson."""

__version__ = "0.1.0"
