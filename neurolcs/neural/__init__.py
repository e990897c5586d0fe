"""Populations of small gated networks, held as batched tensors."""
