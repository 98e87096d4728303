"""The kernels of annealing on packed rows. Its steps are queued, and run without Python."""
