"""Which method suits these data, and with how much alignment. The thresholds explain; held-out scores decide.

Each method is fitted on all folds but one, and its embedding W is judged on that one. C is the covariance of the rows,
and Γ that of the nuisance.

- The *nuisance share* ν is the mean eigenvalue of (W C Wᵀ)⁻¹ W Γ Wᵀ, each capped at 1. It counts every direction alike,
  whatever its scale. Joint embedding nearly minimises it by construction, so it cannot decide alone.
- The *blur* is Tr W Γ Wᵀ / Tr W C Wᵀ, which is what distances and plots feel. It separates the methods when k has room
  for both the signal and the nuisance.
- The *signal kept* is the share of C − Γ that a linear decoder recovers from the embedding. Along the strongest
  nuisance directions, signal counts only as far as it stands out from its sampling error.
- The *score* is signal kept × (1 − nuisance share) × (1 − blur).
- A *threshold* is the least α at which a method's ν is within 1/(2k) of the lowest that either reaches, at the λ
  printed beside it. Where signal and noise lie in separate directions, it is the paper's threshold.
- The *range for k* runs between the number of components that are mostly signal, and the number that keeps 90% of the
  signal that the first 32 (or k + 16) keep.

A method wins by a margin of one standard error over folds, kept between 0.01 and 0.03. A tie goes to the lower
threshold. There are too few replicates to tell if another method could score 0.03 higher at the 95% level, or with
fewer than 30, or 5 k, items or repeats. If every score is below 0.02, no method finds much signal, unless on held-out
replicates one's (1 − nuisance share) × (1 − blur) is 0.2 above PCA's: then the signal is faint, and that product
decides. An augmentation alone allows no comparison, and joint embedding is fitted. Without replicates or matching, α is
raised to twice the threshold if that is more. Where replicates find PCA enough at a k above 8, the first 8 components
are judged too, and choose the method if they can.

One set of folds serves the search for α and λ, the curves and the comparison, which slightly favours the two tuned
methods over PCA. There are three folds from 1,000 features up, or if they hold out 5,000 repeats. Above a few hundred
features each fold is first reduced to a subspace, so scores and thresholds are close and not exact. The final model is
solved exactly, on all rows.
"""

from twoviews.diagnosis.compare import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
