"""Ternary anticipatory rules: bit-packed torch tensors, stepped by serial Numba kernels."""
