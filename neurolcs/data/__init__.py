"""Users' tables and the paper's noisy bits."""
