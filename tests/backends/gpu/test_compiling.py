"""What the interpreter hides: the instructions that a card would run. No card is needed."""

import json
import operator
import re
from pathlib import Path

import pytest
import triton
from helpers import run_python

SOURCES = Path(__file__).parents[3] / "src/truemeans/backends/gpu"
# The most shared memory for a program; 86 has the least of any card from Ampere on.
SHARED_BYTES = {80: 163 * 1024, 86: 99 * 1024, 90: 227 * 1024}
# The screen by architecture and columns, with Triton 3.9: registers, bytes spilled, and
# instructions in its loop. These must not grow. Beside each are those of the prototype that was
# timed on an H100.
SCREENS = {
    (90, 128): (167, 0, 327),  # 175, 0, 326
    (90, 768): (241, 0, 1084),  # 254, 0, 1091
    (80, 128): (255, 0, 1036),  # 255, 0, 1040
    (80, 768): (255, 712, 3067),  # 255, 792, 3088
}
SCORING = ("screen", "screen_listed", "shortlist", "mark_in_reach", "label_batch", "appraise")
EXACT = ("measure", "referee", "move_rows", "divide")


@pytest.mark.parametrize("architecture", SHARED_BYTES)
def test_every_kernel_compiles_as_exactness_and_speed_need(architecture):
    script, room = (
        Path(__file__).with_name("compile_ahead.py").read_text(),
        SHARED_BYTES[architecture],
    )
    kernels = json.loads(run_python(script, architecture, room, TRITON_INTERPRET="0"))
    sources = "".join(path.read_text() for path in SOURCES.rglob("*.py"))
    launched = set(re.findall(r"@triton\.jit\(.*\ndef (\w+)", sources))
    assert {kernel["name"] for kernel in kernels} == launched
    for kernel in kernels:
        assert kernel["shared"] <= room, kernel
        assert kernel["has_tensor_cores"] == (kernel["name"] in SCORING), kernel
        assert not (kernel["name"] in EXACT and kernel["inexact"]), kernel
        most = SCREENS.get((architecture, kernel["d"]))
        if kernel["name"] == "screen" and most and triton.__version__.startswith("3.9."):
            found = (kernel["registers"], kernel["spilled"], kernel["loop"])
            assert kernel["loop"]
            assert all(map(operator.le, found, most)), kernel
