"""MCSL and YCSL, the estimators that learn a world model as ternary rules."""
