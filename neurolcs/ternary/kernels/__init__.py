"""The learning step, compiled by Numba. Python calls only the functions of `steps`."""
