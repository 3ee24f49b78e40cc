"""A table without its batches and drift, at full rank: the numerics, on arrays of logarithms.

1. Each feature alone has batch offsets and a random walk along the run, sized by marginal likelihood. A row is
   corrected by what the other rows say of it. Where QCs or replicates contradict the study rows, they get their say.
2. Without QCs, a row's overall level goes too, if it moves with the run.
3. The features together lose the noise that they share in QCs or replicates, by the reconstruction at full rank, x −
   Γ(F + Γ)⁻¹x. F comes from the study rows, so directions in which they vary much more than the QCs are spared.
   Significant protected effects are set aside first. So are small sets of features that move together in the study rows
   but not in the QCs, as those of a real effect do.

Batch columns may be crossed or nested, and their combination is a term too. The run order may tie, or start anew in
each batch. A protected column of up to 12 whole numbers names groups, and any other number is a quantity. Rows for
validation are corrected as study rows are, and scored as one material, or by their replicates. Neither they nor
background rows are fitted. A later table is put on an earlier one's scale by its QCs, or else by the study rows' mean
within protected groups.
"""
