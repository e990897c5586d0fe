"""Learning from labels: rules of tests, a linear rule and region rules, mixed by held-out rows."""
