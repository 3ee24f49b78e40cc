"""The closed forms. Rows become moments, moments become the matrices of the views, and solvers work on those.

A view τ(x) is a random variant of a row x. With x̄ the mean view, C, G and B are the means over rows of x xᵀ, x̄ x̄ᵀ
and x x̄ᵀ, Σ is the covariance between the views of a row, and S = G + Σ.

- `JointEmbedding` makes views agree, subject to W S Wᵀ = I. W holds the top k solutions of G w = ω S w.
- `Reconstruction` minimises E‖x − D E τ(x)‖². D holds the top k eigenvectors of B S⁻¹ Bᵀ, and E = Dᵀ B S⁻¹.
- `AugmentedRidge` minimises E‖y − V τ(x)‖², so V = (mean y x̄ᵀ) S⁻¹.

`center=False, shrinkage=0, whiten=True` is the setting of Van Assel et al. (2025) exactly. By default a joint embedding
is instead scaled as PCA is, so that its noise W Σ Wᵀ is isotropic, because whitening inflates the noisiest components
and spoils distances. Each component's largest weight is positive, and float32 rows give float32 results.

A wrong shape or wrong column names raise scikit-learn's own `ValueError`, and other mistakes an `InputError`. Ids and
covariances are matched to rows and columns by position. A loaded model transforms, but to fit again it needs any
`Sampled` function anew, and it cannot continue a `partial_fit`.
"""

from twoviews.linear.augment import Gaussian, Mask, Sampled, Thinning
from twoviews.linear.embedders import JointEmbedding, Reconstruction
from twoviews.linear.ridge import AugmentedRidge
from twoviews.linear.stream import Stream

__all__ = ["AugmentedRidge", "Gaussian", "JointEmbedding", "Mask", "Reconstruction", "Sampled", "Stream", "Thinning"]
