"""The Numba kernels that build a graph of states, find its values and explore it."""
