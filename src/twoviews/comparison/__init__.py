"""Which features differ between groups, tested in the mixed model that `correction` has of each feature.

`pipeline.compare_values` is the whole of it, on plain arrays.
"""
