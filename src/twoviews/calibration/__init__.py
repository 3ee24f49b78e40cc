"""Calibration: the supervised closed form for many settings at once, averaged by how they predict held-out items.

Each model is a ridge regression on the samples' mean rows with the penalty α²Γ + λI, where Γ is the covariance of the
nuisance. It is fitted straight and with a Matérn kernel, for 19 values of λ and up to two of α. Spectra are tried raw,
as a first derivative, after EMSC, and as either derivative with SNV. Other tables are tried raw and standardised.

The result averages all these models, weighted by their errors on samples left out one at a time. Instruments count
equally. For the printed error, the weights are found again without each third of the samples. Without ids, like rows
with equal reference values count as one sample.
"""
