"""Bodies say what a rule answers. `base` declares them."""
