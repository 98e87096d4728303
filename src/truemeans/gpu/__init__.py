"""The back end for NVIDIA GPUs, in Triton and PyTorch."""
