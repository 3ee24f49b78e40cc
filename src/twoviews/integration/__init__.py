"""Batches that need not hold the same populations: take out what is technical, and check the result.

batches     which rows belong together, and which offsets act on them
axes        a sample of the rows, on its principal axes
evidence    how much of the differences between the batches' means is technical
comparable  which batches have anything in common
mixture     soft clusters, in which each batch has its own proportions
matching    each batch's shift and its local moves, from rounds of that mixture
integrate   those steps in order, after any samples that anchor the batches
offsets     the moves as a run stores them
check       scores that need no labels, which `findings` puts into words
reference   new batches, placed on fitted rows that stay where they are
genes       the same moves, feature by feature
"""
