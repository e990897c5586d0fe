"""The public neural models."""
