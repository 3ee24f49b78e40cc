"""A table without its batches and drift, at full rank: the numerics, on arrays of logarithms."""
