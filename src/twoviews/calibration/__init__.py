"""Calibration: the supervised closed form for many settings at once, averaged by how they predict held-out items.

Each model is a ridge regression on the samples' mean rows with the penalty α²Γ + Θ + λI. Γ is the covariance of the
measured nuisance. Θ is that of simulated views of a spectrum: shifted by a tenth of a step, or scaled by 3%, which the
raw spectra are spared. The kernel is linear, or linear plus a Matérn term, and one eigendecomposition serves 19 values
of λ. Spectra are tried raw, as a first derivative, after EMSC, and as either derivative with SNV, whole and in halves.
Other tables are tried raw and standardised. A target with no negative value is also tried as its square root. Up to
1,200 rows the kernels are exact; beyond, they have 800 landmarks.

The result averages the best models, weighted by Huber's loss on samples left out one at a time, or on ten folds of
groups. Instruments count equally. For the printed error, the weights are found again without each third of the samples.
Without ids, like rows with equal reference values count as one sample, and so do a few rows of one class that a gap
parts from the rest. The order of the rows makes no difference.

A row's interval grows with its level, with its leverage in the best model, and with the variance between the models.
Its width is fitted to each batch's held-out errors. Its `distance` is the largest of these, each in units of a limit
from held-out rows: that growth, T² and Q in a PCA, and for classes the distance from the predicted one, both by
Mahalanobis and by the scores.
"""
