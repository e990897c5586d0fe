"""Where metrics go: TensorBoard and JSON lines."""
