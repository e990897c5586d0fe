"""YCSAE against its peers, as a way to reduce data."""
