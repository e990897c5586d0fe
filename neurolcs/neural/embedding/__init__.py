"""The default autoencoder, and the one coordinate system that its rules share."""
