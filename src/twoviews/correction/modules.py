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
_MOST_OUTSIDE = 0.2  # of a factor's variance, in the other features, beyond what chance puts there
_FEWEST_MEMBERS, _MOST_MEMBERS = 3, 1 / 3  # a count, and a share of the features


def blind_to_modules(weights: np.ndarray, loadings: np.ndarray, study: np.ndarray) -> np.ndarray:
    """The `weights` of a filter of shared noise, changed so that no module adds to a row's scores.

    `study` holds the study rows, centred and with 0 where missing. It is overwritten.
    """
    study -= (study @ weights.astype(study.dtype)) @ loadings.astype(study.dtype) * (study != 0)
    spread = np.sqrt(squares(study) / len(study))[:, None]
    study *= ratio(1, spread.T)
    found = modules(study)
    lost = np.einsum("mk,km->m", found.T @ (weights * spread), loadings @ ratio(found, spread))
    found = found[:, lost < _MOST_LOST * squares(found)]
    return weights - ratio(found @ np.linalg.lstsq(found, weights * spread)[0], spread)


def modules(Z: np.ndarray) -> np.ndarray:
    """The loadings, features × modules, in standardised rows: principal components, rotated to be sparse."""
    varies = Z.any(axis=0)
    rows, features = len(Z), int(varies.sum())
    variances, directions = principal(Z, min(_MOST_FACTORS, features // 4 + 1, rows // 8 + 1))
    alone = np.median((1 - directions[:, -8:] ** 2 @ variances[-8:])[varies])  # beyond the main factors
    clear = variances > alone * (1 + np.sqrt(features / rows)) ** 2  # the Marchenko–Pastur edge
    if not clear.any():
        return directions[:, clear]
    rotation = _varimax(directions[:, clear])
    loadings = directions[:, clear] @ rotation
    chance = 1 / (rows * (variances[clear] @ rotation**2))  # the variance of a loading that should be 0
    member = np.abs(loadings) > np.maximum(_MEMBER * np.abs(loadings).max(axis=0), _CHANCE * np.sqrt(chance))
    found = loadings * member
    members = member.sum(axis=0)
    outside = 1 - squares(found) - (features - members) * chance
    return found[:, (outside < _MOST_OUTSIDE) & (members >= _FEWEST_MEMBERS) & (members <= _MOST_MEMBERS * features)]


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
        rotated = V @ rotation
        squared = rotated**2
        U, _, Vt = np.linalg.svd(V.T @ (rotated * (squared - squared.mean(axis=0))))
        rotation = U @ Vt
    return rotation
