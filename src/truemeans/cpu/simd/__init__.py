"""Explicit vectors for Numba kernels.

A vector has a dtype and a number of lanes, and LLVM splits it over the registers of the target.
A *bank* is several vectors that are held as one value, such as the accumulators of a register
tile. Operators work lane by lane and on each vector of a bank; a scalar or a single vector is
repeated to match. Nothing is fused or reordered unless its name says so.
"""

from truemeans.cpu.simd.arithmetic import (
    cast,
    dot_byte_pairs,
    dot_pairs,
    fused_multiply_add,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    sqrt,
    where,
)
from truemeans.cpu.simd.lanes import (
    bank_min,
    bank_sum,
    bits,
    count_bits,
    first_least,
    lane,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    lowest_bit,
    mask_of,
    min_of_each,
    repeat,
    splat,
    transpose,
)
from truemeans.cpu.simd.memory import (
    HALF,
    gather,
    load,
    load_bank,
    load_each,
    lock,
    prefetch,
    splat_each,
    store,
    store_apart,
    unlock,
)
from truemeans.cpu.simd.vector import Vector

__all__ = [
    "HALF",
    "Vector",
    "bank_min",
    "bank_sum",
    "bits",
    "cast",
    "count_bits",
    "dot_byte_pairs",
    "dot_pairs",
    "first_least",
    "fused_multiply_add",
    "gather",
    "lane",
    "lane_max",
    "lane_min",
    "lane_numbers",
    "lane_sum",
    "load",
    "load_bank",
    "load_each",
    "lock",
    "lowest_bit",
    "mask_of",
    "maximum",
    "min_of_each",
    "minimum",
    "multiply_add",
    "prefetch",
    "reinterpret",
    "repeat",
    "splat",
    "splat_each",
    "sqrt",
    "store",
    "store_apart",
    "transpose",
    "unlock",
    "where",
]
