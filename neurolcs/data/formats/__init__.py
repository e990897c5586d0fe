"""File formats. Each gives a `Body` of cells or a `Matrix`, and chooses no columns."""
