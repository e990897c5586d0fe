"""Settings and a seed in, a run folder out."""
