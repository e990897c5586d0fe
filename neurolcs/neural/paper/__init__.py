"""The published autoencoder, with its own exact loop."""
