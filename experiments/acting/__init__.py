"""MCSL, YCSL and their peers learning from rewards: steps and CPU time to a good policy."""
