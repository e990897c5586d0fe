"""The papers' figures and the benchmarks. They use the public API only."""
