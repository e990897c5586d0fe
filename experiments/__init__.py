"""The papers' figures and the benchmarks. Only ablations and counts reach past the public API."""
