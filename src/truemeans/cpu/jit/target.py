"""The processor that kernels are compiled for."""

import platform
from typing import NamedTuple

from numba import config
from numba.core import codegen


class Target(NamedTuple):
    """As NUMBA_CPU_NAME and NUMBA_CPU_FEATURES would name it."""

    cpu: str
    features: str

    def feature_set(self) -> frozenset[str]:
        return frozenset(name[1:] for name in self.features.split(",") if name.startswith("+"))


_AVX2 = "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt"
_AVX512 = f"{_AVX2},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
# Between them, these suit every processor of this architecture.
PORTABLE_TARGETS = (
    [
        Target("x86-64", "+sse2"),
        Target("x86-64", _AVX2),
        Target("x86-64", f"{_AVX2},+avxvnni"),
        Target("x86-64", _AVX512),
        Target("x86-64", f"{_AVX512},+avx512vnni"),
    ]
    if IS_X86
    else [Target("generic", "")]
)

HOST = Target(
    config.CPU_NAME or "",
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES,
)
# Kernels are shaped by this alone, so those of either target can work together.
PORTABLE_HOST = max(
    PORTABLE_TARGETS,
    key=lambda each: (each.feature_set() <= HOST.feature_set()) * len(each.features),
)
FEATURES = PORTABLE_HOST.feature_set()
HAS_VNNI = bool(FEATURES & {"avx512vnni", "avxvnni"})
# The vectors of 16 float32 that a kernel can accumulate in registers.
ACCUMULATORS = 8 if "avx512bw" in FEATURES else 4
