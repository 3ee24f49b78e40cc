"""A table without its batches and drift, at full rank: the numerics, on arrays of logarithms.

1. All features together show which neighbours are one sample, and which QCs failed (`rows`).
2. Each row's overall level goes, if that is technical or the user asks (`normalization`).
3. One mixed model of each feature holds batches, drift, items, QCs and bridges (`model`). Each row loses the posterior
   mean of its batches and drift, given the other rows. `compare` tests effects in the same model.
4. The features together lose the noise that they share in QCs or replicates, by the reconstruction at full rank
   (`shared`). Significant protected effects are set aside first, and so are small sets of features that move together
   in the study rows but not in the QCs, as those of a real effect do.

Batch columns may be crossed or nested, and their combination is a term too. The run order may tie, or start anew in
each batch. Rows for validation and excluded rows are corrected as study rows are, and blanks only for batches and
drift. None of those is fitted. A later table is put on an earlier one's scale by its QCs, or else by the study rows'
mean within protected groups (`anchor`).
"""
