"""File formats. Each gives a `Body` of cells or a `FileMatrix`, and chooses no columns."""
