"""Compiles, for one architecture, the launches of a few fits, and prints what a card would run."""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

COMPILED = {}


def pretend(architecture):
    """A driver that is good for compiling, with the specialisations of a real launch."""
    target = GPUTarget("cuda", architecture, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: target,
        )
    )


def in_the_scoring_loop(sass):
    """The instructions of the longest loop that holds a tensor-core product."""
    lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", sass)
    lengths = [0]
    for place, (address, text) in enumerate(lines):
        if (jump := re.search(r"BRA\S* .*0x([0-9a-f]+)", text)) and int(jump[1], 16) < int(
            address, 16
        ):
            body = [each for at, each in lines[: place + 1] if int(at, 16) >= int(jump[1], 16)]
            is_whole = any("MMA" in each for each in body) and not any(
                "EXIT" in each for each in body
            )
            lengths.append(len(body) * is_whole)
    return max(lengths)


def facts_of(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", "-sass", file.name]
        sass = subprocess.check_output(command, text=True)
    ptx = compiled.asm["ptx"]
    return {
        "name": compiled.name,
        "shared": compiled.metadata.shared,
        "registers": int(re.search(r"REG:(\d+)", sass)[1]),
        "spilled": int(re.search(r"STACK:(\d+)", sass)[1]),
        "loop": in_the_scoring_loop(sass),
        "has_tensor_cores": bool(
            re.search(r"mma\S*\.f32\.f16\.f16", ptx) and re.search(r"HG?MMA", sass)
        ),
        "inexact": re.findall(r"fma\S*\.f64|(?:div|sqrt|rcp)\.(?:full|approx)\S*\.f64", ptx)[:1],
    }


def launch_everything(dtype, d, is_cosine, is_whole):
    """Nothing runs, so the tensors hold whatever they were allocated with."""
    from truemeans.backends.gpu import engine, matrix
    from truemeans.backends.gpu.search import annealing
    from truemeans.cpu.magnitudes import Magnitudes
    from truemeans.cpu.sums.limbs import grid_for, range_of

    n, k = 1024, 32
    lengths, weights = (
        (torch.ones(n, dtype=torch.float64), np.ones(n)) if is_cosine else (None, None)
    )
    X = matrix.DeviceMatrix(torch.ones((n, d), dtype=dtype), lengths)
    grid = grid_for(range_of(Magnitudes(1.0, 1.0), n, weights, 1), weights)
    sweeper = engine.GpuSweeper(X, grid, k, 1, is_cosine)
    turn = sweeper.label(sweeper.proposed)
    sweeper._start_bounds()
    sweeper.run(1, sweeper.no_shifts, False, 1)
    if is_whole:
        sweeper.found.labels.zero_()
        for rest in (X.magnitudes, lambda: sweeper.several_nearest(turn, torch.zeros(k, 1).int())):
            try:
                rest()
            except (ValueError, IndexError, RuntimeError):  # Its launches have left it nonsense.
                continue
        start, random = np.ones((k, d)), np.random.default_rng(0)
        annealer = annealing.GpuAnnealer(X, weights, is_cosine, start, random)
        annealer.absorb(1.0)
        annealer.revive(0.3, 0.03)


def main(architecture, shared_bytes):
    from truemeans.backends.gpu import engine, launching, matrix, packing
    from truemeans.backends.gpu.search import annealing

    def compile_instead(kernel, grid, *arguments, **constants):
        compiled = kernel.warmup(*arguments, grid=grid, **constants, **launching.OPTIONS)
        if compiled.hash not in COMPILED:
            COMPILED[compiled.hash] = facts_of(compiled) | {"d": case[1]}

    pretend(architecture)
    for module in (engine, launching, matrix, packing):
        module.launch = compile_instead
    launching.card_of = annealing.card_of = lambda _: launching.Card(1, shared_bytes)
    for case in [(torch.float16, 128, False, False), (torch.bfloat16, 768, True, True)]:
        launch_everything(*case)
    print(json.dumps(list(COMPILED.values())))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
