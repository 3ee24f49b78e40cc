"""Is the diagnosis right? Against the theory on the paper's model, and against hindsight on four real tables."""

import argparse

import numpy as np
import pandas as pd
from protocols.embedding import tables
from scipy.stats import ortho_group

import twoviews as tv

ROWS = 100_000


def model_problem(rng, replicates):
    """Six signal and six noise directions, randomly rotated. Returns the theory, what it accepts, and the diagnosis."""
    signal, theta = rng.uniform(1, 10, 6), rng.uniform(0.1, 1, 12) * 10 ** rng.uniform(-0.5, 1.5)
    noise = rng.uniform(0.1, 1, 6) * 10 ** rng.uniform(-0.5, 2)
    Q, item = ortho_group.rvs(12, random_state=rng), np.arange(ROWS) // (2 if replicates else 1)
    X = np.hstack([(rng.normal(size=(ROWS, 6)) * signal**0.5)[item], rng.normal(size=(ROWS, 6)) * noise**0.5]) @ Q
    source = {"replicates": item} if replicates else {"nuisance": Q[6:].T * noise @ Q[6:]}
    theory = tv.thresholds(signal, noise, signal_theta=theta[:6], noise_theta=theta[6:])
    right = {"joint-embedding" if theory.alpha_je < theory.alpha_rc else "reconstruction"}
    right |= {"pca"} if noise.max() < signal.min() else set()
    return theory, right, tv.diagnose(X, n_components=6, augment=tv.Gaussian(Q.T * theta @ Q), shrinkage=0, **source)


def against_theory(problems):
    for replicates in (False, True):
        rng, errors, correct = np.random.default_rng(0), [], []
        while len(correct) < problems:
            theory, right, found = model_problem(rng, replicates)
            pairs = (theory.alpha_je, found.alpha_je), (theory.alpha_rc, found.alpha_rc)
            errors += [abs(estimate / true - 1) for true, estimate in pairs if 0.5 <= true <= 10]
            if max(theory.alpha_je, theory.alpha_rc) > 1.2 * min(theory.alpha_je, theory.alpha_rc):
                correct.append(found.method in right)
        print(
            f"Γ {'from replicates' if replicates else 'known'}: right method in {np.mean(correct):.1%} of {problems}; "
            f"of {len(errors)} thresholds {np.mean(np.less(errors, 0.1)):.1%} are within 10% "
            f"(median error {np.median(errors):.1%}, worst {max(errors):.1%})"
        )


def against_hindsight(shuffles):
    rows = []
    for table in tables():
        for k in (4, 8, 16):
            for X, train, test in (fold for shuffle in range(shuffles) for fold in table.folds(shuffle)):
                found = tv.diagnose(X[train], n_components=k, replicates=table.item[train])
                models = {"advised": found.estimator, "PCA": found.baseline}
                for name, kind in (("joint-embedding", tv.JointEmbedding), ("reconstruction", tv.Reconstruction)):
                    tuned = found.candidates[name]
                    models[name] = kind(k, alignment=tuned.alignment, shrinkage=tuned.shrinkage)
                    models[name].fit(X[train], replicates=table.item[train])
                scores = {name: table.score(model.transform(X), train, test) for name, model in models.items()}
                rows.append({"table": table.name, "k": k, **scores, "advises PCA": found.method == "pca"})
    means = pd.DataFrame(rows).groupby(["table", "k"], sort=False).mean()
    means["regret"] = means[["joint-embedding", "reconstruction"]].max(axis=1) - means["advised"]
    print(means.round(3).to_string())
    print(f"Mean regret {means['regret'].mean():.3f}; worst against PCA {(means['advised'] - means['PCA']).min():+.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["theory", "tables"])
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--shuffles", type=int, default=5)
    options = parser.parse_args()
    against_theory(options.problems) if options.part == "theory" else against_hindsight(options.shuffles)
