"""What blank cells cost: the joint embedding's score on real tables with a tenth of their cells blanked at random.

k = 8, five folds split by item. The filling, the embedding and the probe see only the training folds.
"""

import numpy as np
from protocols.embedding import tables
from sklearn.model_selection import GroupKFold

import twoviews as tv


def score(table, X, fill):
    scores = []
    for train, test in GroupKFold(5, shuffle=True, random_state=0).split(X, groups=table.item):
        rows = tv.Preprocess(fill=fill).fit(X[train]).transform(X)
        Z = tv.JointEmbedding(8).fit(rows[train], replicates=table.item[train]).transform(rows)
        scores.append(table.score(Z, train, test))
    return f"{np.mean(scores):.3f}"


if __name__ == "__main__":
    print("| Table | Whole | Blanked, `estimate` | Blanked, `mean` |\n|---|---|---|---|")
    for table in tables():
        blanked = np.where(np.random.default_rng(0).random(table.X.shape) < 0.1, np.nan, table.X)
        scores = score(table, table.X, "estimate"), score(table, blanked, "estimate"), score(table, blanked, "mean")
        print(f"| {table.name} | {' | '.join(scores)} |")
