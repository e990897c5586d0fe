"""Many runs over a grid of settings and seeds, on this machine or on a cluster."""
