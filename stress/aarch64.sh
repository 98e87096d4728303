#!/usr/bin/env bash
# Runs the kernels' tests on an emulated ARM processor: Debian's arm64 Python, with real wheels.
# It needs Debian's qemu-user and debootstrap. Arguments go to pytest, in place of the usual tests.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/.venv-aarch64

if [ ! -x "$root/usr/bin/python3" ]; then
  # The packages are only unpacked, so nothing foreign has to run here.
  debootstrap --arch=arm64 --foreign --variant=minbase --include=python3,libgomp1 trixie "$root"
  for package in "$root"/var/cache/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
  done
fi
python3 -m pip install --quiet --upgrade --target "$root/wheels" --only-binary :all: \
  --python-version 3.13 --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
  --platform manylinux2014_aarch64 -c constraints.txt \
  numba scikit-learn psutil tqdm pytest hypothesis

# The emulator shows the host's /proc/cpuinfo, so Numba must be told what the processor is.
export NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+fp-armv8
export PYTHONPATH=src:$root/wheels NUMBA_CACHE_DIR=$root/kernels OPENBLAS_NUM_THREADS=1
[ $# -gt 0 ] || set -- tests/cpu/test_every_kernel.py tests/cpu/test_looks.py
qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3" -m pytest -p no:cacheprovider "$@"
