"""Mazes, and the encoding of Gymnasium spaces as bits."""
