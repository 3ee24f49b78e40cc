"""The closed forms. Rows become moments, moments become the matrices of the views, and solvers work on those."""

from twoviews.linear.augment import Gaussian, Mask, Sampled, Thinning
from twoviews.linear.embedders import JointEmbedding, Reconstruction
from twoviews.linear.ridge import AugmentedRidge
from twoviews.linear.stream import Stream

__all__ = ["AugmentedRidge", "Gaussian", "JointEmbedding", "Mask", "Reconstruction", "Sampled", "Stream", "Thinning"]
