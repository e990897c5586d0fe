"""Fitting the work to the hardware."""
