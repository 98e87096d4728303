"""Kernels for the processor, and the engines that run them over rows in memory."""
