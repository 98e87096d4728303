"""The kernels for processors, and the engines that drive them."""

kernels_are_loaded = False  # Importing `jit` sets this.
# The modules whose kernels will soon be needed. If one must be compiled, all are, side by side.
expected: dict[str, None] = {}


def expect(*modules: str) -> None:
    """Name those that take longest to compile first."""
    expected.update(dict.fromkeys(modules))
