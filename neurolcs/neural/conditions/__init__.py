"""Conditions say which rows a rule answers for. `base` declares them."""
