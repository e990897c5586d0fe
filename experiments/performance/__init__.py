"""Time and memory of each operation, and how they grow."""
