"""What the rules see: a table's columns, scaled, in batches."""
