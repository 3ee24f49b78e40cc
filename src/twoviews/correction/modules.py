"""Modules: small sets of features that rise and fall together in the study rows, as those of a real effect do.

The filter of shared noise spares each direction in which the study rows vary. But a direction that is learned from
them holds a real effect *and* whatever noise went with it by chance. That noise then stays between the groups while it
falls within them, and so gives false hits. Chance touches all features a little, so a module can be told from it.
"""

import numpy as np

from twoviews.correction.arrays import ratio, squares

_MOST_FACTORS, _ROTATIONS = 40, 30
_MEMBER, _CHANCE = 0.2, 2.5  # the least loading: as a share of the factor's largest, and in standard errors
_MOST_LOST = 0.1  # a module of which the filter takes more is one that the QCs show too
_MOST_OUTSIDE = 0.05  # of a factor's variance, in the other features, beyond what chance puts there
_FEWEST_MEMBERS, _MOST_MEMBERS = 3, 1 / 3  # a count, and a share of the features


def blind_to_modules(readers: np.ndarray, writers: np.ndarray, study: np.ndarray) -> np.ndarray:
    """Readers that take no module for noise. `study` is centred, with 0 where missing, and is overwritten."""
    study -= (study @ readers.astype(study.dtype)) @ writers.astype(study.dtype) * (study != 0)
    spread = np.sqrt(squares(study) / len(study))[:, None]
    study *= ratio(1, spread.T)
    found = modules(study)
    lost = np.einsum("mk,km->m", found.T @ (readers * spread), writers @ ratio(found, spread))
    found = found[:, lost < _MOST_LOST * squares(found)]
    return readers - ratio(found @ np.linalg.lstsq(found, readers * spread)[0], spread)


def modules(Z: np.ndarray) -> np.ndarray:
    """The loadings, features × modules, in standardised rows: principal components, rotated to be sparse."""
    n, d = len(Z), int(Z.any(axis=0).sum())
    s, V = principal(Z, min(_MOST_FACTORS, d // 4 + 1, n // 8 + 1))
    alone = np.median((1 - V[:, -8:] ** 2 @ s[-8:])[Z.any(axis=0)])  # a feature's variance beyond the main factors
    clear = s > alone * (1 + np.sqrt(d / n)) ** 2  # the Marchenko–Pastur edge
    if not clear.any():
        return V[:, clear]
    rotation = _varimax(V[:, clear])
    loadings, variances = V[:, clear] @ rotation, s[clear] @ rotation**2
    member = np.abs(loadings) > np.maximum(_MEMBER * np.abs(loadings).max(axis=0), _CHANCE / np.sqrt(n * variances))
    found, members = loadings * member, member.sum(axis=0)
    outside = 1 - squares(found) - (d - members) / (n * variances)
    return found[:, (outside < _MOST_OUTSIDE) & (members >= _FEWEST_MEMBERS) & (members <= _MOST_MEMBERS * d)]


def principal(Z: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of ZᵀZ/n, rising, and their vectors. Those of a wide Z are approximate."""
    n, d = Z.shape
    if d <= 384:
        s, V = np.linalg.eigh((Z.T @ Z).astype(float) / n)
        return s[-rank:].clip(0), V[:, -rank:]
    basis = np.random.default_rng(0).standard_normal((d, rank + 16), dtype=np.float32)
    for _ in range(2):
        basis = np.linalg.qr(Z.T @ (Z @ basis))[0]
    s, V = principal(Z @ basis, rank)
    return s, basis @ V


def _varimax(V: np.ndarray) -> np.ndarray:
    rotation = np.eye(V.shape[1])
    for _ in range(_ROTATIONS):
        squared = np.square(rotated := V @ rotation)
        U, _, Vt = np.linalg.svd(V.T @ (rotated * (squared - squared.mean(axis=0))))
        rotation = U @ Vt
    return rotation
