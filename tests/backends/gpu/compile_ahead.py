"""Compiles, for one architecture, every launch that a few fits would make: prints their code."""

import json
import sys

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type

from truemeans.backends.gpu import engine, launching, limbs, packing
from truemeans.backends.gpu import matrix as rows
from truemeans.cpu.magnitudes import Magnitudes
from truemeans.cpu.sums.limbs import grid_for, range_of

COMPILED = {}


def compile_instead(kernel, count, *arguments, **constants):
    options = {
        name: constants.pop(name) for name in ("num_warps", "num_stages") if name in constants
    }
    signature, hints = dict.fromkeys(constants, "constexpr"), {}
    for place, (parameter, value) in enumerate(zip(kernel.params, arguments, strict=False)):
        signature[parameter.name] = mangle_type(value)
        # As at run time, where 1 becomes a constant and multiples of 16 are noted.
        if isinstance(value, int) and value == 1 and not parameter.do_not_specialize:
            signature[parameter.name], constants[parameter.name] = "constexpr", 1
        elif isinstance(value, torch.Tensor) or (
            value % 16 == 0 and not parameter.do_not_specialize
        ):
            hints[place,] = [["tt.divisibility", 16]]
    signature = {name: signature[name] for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    compiled = triton.compile(source, target, {**options, **launching.OPTIONS})
    COMPILED[compiled.hash] = {
        "name": kernel.__name__,
        "constants": constants,
        "ptx": compiled.asm["ptx"],
        "sass": compiled.asm["sass"],
        "shared": compiled.metadata.shared,
    }


def launch_everything(dtype, d, is_cosine):
    """Nothing runs, so the tensors hold whatever they were allocated with."""
    lengths = torch.ones(4, dtype=torch.float64) if is_cosine else None
    X = rows.DeviceMatrix(torch.ones((4, d), dtype=dtype), lengths)
    centers, ids = torch.ones((2, d), dtype=torch.float64), torch.arange(2)
    compile_instead(
        rows.scan,
        4,
        *X.arguments,
        4,
        ids,
        ids,
        **X.constants,
        BLOCK=rows.ROWS_AT_ONCE,
        COLUMNS=rows.COLUMNS_AT_ONCE,
    )
    X.squares(ids, centers, ids)
    X.squares_from(np.ones((1, d)))
    labeller = engine.GpuLabeller(X)
    labeller.label(np.ones((2, d)))
    weights = np.ones(4) if d < 100 else None
    grid = grid_for(range_of(Magnitudes(1.0, 1.0), 4, weights, 1), weights)
    limbs.GpuSums(X, grid, 2).follow(labeller.found)


for module in (engine, limbs, packing, rows):
    module.launch = compile_instead
# Without a screen that ran, the referee is given one pair.
torch.Tensor.nonzero = lambda tensor: torch.zeros((1, tensor.ndim), dtype=torch.int64)
for case in [
    (torch.float16, 128, False),
    (torch.bfloat16, 768, True),
    (torch.float32, 1, False),
    (torch.float64, 64, True),
]:
    launch_everything(*case)
print(json.dumps(list(COMPILED.values())))
