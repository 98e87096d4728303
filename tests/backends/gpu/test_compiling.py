"""What the interpreter hides: the instructions that a card would run. No card is needed."""

import json
import re
from pathlib import Path

import pytest
from helpers import run_python

SOURCES = Path(__file__).parents[3] / "src/truemeans/backends/gpu"
LEAST_SHARED_MEMORY = 99 * 1024  # Of any card from Ampere on.


@pytest.mark.parametrize("architecture", [80, 90])
def test_every_kernel_compiles_as_exactness_needs(architecture):
    script = Path(__file__).with_name("compile_ahead.py").read_text()
    kernels = json.loads(run_python(script, architecture, TRITON_INTERPRET="0"))
    sources = "".join(path.read_text() for path in SOURCES.glob("*.py"))
    assert {kernel["name"] for kernel in kernels} == set(
        re.findall(r"@triton\.jit\(.*\ndef (\w+)", sources)
    )
    for kernel in kernels:
        name, ptx, sass = kernel["name"], kernel["ptx"], kernel["sass"]
        assert kernel["shared"] <= LEAST_SHARED_MEMORY
        if name in ("screen", "shortlist"):
            assert re.search(r"mma\S*\.f32\.f16\.f16", ptx)
            assert re.search(r"HG?MMA", sass)
        if name in ("measure", "move_rows"):
            assert "fma" not in ptx
            assert "ftz" not in ptx
            assert "div.full" not in ptx
            # Only a correctly rounded division is made of fused steps.
            assert ("DFMA" in sass) == kernel["constants"]["SCALED"]
