"""These tests need PyTorch and Triton, and run only when named: `python3 tasks.py gpu-check`.

With no card they run in Triton's interpreter, which must be chosen before any kernel is defined.
"""

import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def brisk_interpreter(monkeypatch):
    """It takes as long for any size of block, so it gets few programs with large ones."""
    if not torch.cuda.is_available():
        from triton.runtime.interpreter import InterpretedFunction

        from truemeans.backends.gpu import engine
        from truemeans.backends.gpu.search import annealing

        def call(helper, *given, usual=InterpretedFunction.__call__, **named):
            """Triton would set up its whole language again for each call of one of our helpers."""
            if helper.fn.__module__.startswith("truemeans"):
                return helper.rewrite()(*given, **named)
            return usual(helper, *given, **named)

        monkeypatch.setattr(InterpretedFunction, "__call__", call)
        monkeypatch.setattr(annealing, "ROWS_MOVED", 128)
        sizes = {"ROWS_MOVED": 128, "ROWS_REFEREED": 64, "CELLS_OF_CENTERS_AT_ONCE": 2048}
        for name, value in (
            sizes | dict.fromkeys(("SHORTLISTING", "REFEREEING", "MOVING"), 2)
        ).items():
            monkeypatch.setattr(engine, name, value)
