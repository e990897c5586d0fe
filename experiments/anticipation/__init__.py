"""The MCSL and YCSL paper's figures, and benchmarks of the two as world models."""
