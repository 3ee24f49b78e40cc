"""Batches that need not hold the same populations: match them, take out what differs, and check the result.

batches     which rows belong together, and which offsets act on them
matching    the populations that batches share, and each batch's shift
offsets     what a linear map cannot do: a move for each batch and soft cluster
check       scores and findings that need no labels
integrate   those steps in order, around any of the closed forms
reference   new batches, placed on fitted rows that stay where they are
genes       the same offsets, feature by feature
"""
