"""The kernels for processors, and the engines that drive them."""

kernels_are_loaded = False  # Importing `jit` sets this. From then on, NumPy has no advantage.
