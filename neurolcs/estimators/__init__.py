"""The public classes, which validate their input and call a learner."""
