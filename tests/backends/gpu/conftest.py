"""These tests need PyTorch and Triton, and run only when named: `python3 tasks.py gpu-check`.

With no card they run in Triton's interpreter, which must be chosen before any kernel is defined.
"""

import os

import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
