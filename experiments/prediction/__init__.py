"""The classifier, the neural anticipator and anomaly scores against their peers."""
