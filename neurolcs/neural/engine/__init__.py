"""One learner for every kind of rule: matching, credit, the GA and the schedule."""
