"""An embedding of a table: four real tables, split by item, and the linear model that scores each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from protocols import data_path


@dataclass
class Table:
    name: str
    X: np.ndarray
    item: np.ndarray
    y: np.ndarray
    instrument: np.ndarray | None = None  # if given, y is a quantity: fit on instrument 1 and score on instrument 2

    def folds(self, shuffle):
        """Rows filled and standardised by the training fold alone, with the positions of both folds."""
        for train, test in GroupKFold(5, shuffle=True, random_state=shuffle).split(self.X, groups=self.item):
            yield make_pipeline(SimpleImputer(), StandardScaler()).fit(self.X[train]).transform(self.X), train, test

    def score(self, Z, train, test):
        probe = LogisticRegression(max_iter=2000)
        if self.instrument is not None:
            probe, train, test = Ridge(), train[self.instrument[train] == 1], test[self.instrument[test] == 2]
        return make_pipeline(StandardScaler(), probe).fit(Z[train], self.y[train]).score(Z[test], self.y[test])


def tables():
    folder = data_path("tabular")
    tablet, mayonnaise, mice, voices = (
        pd.read_csv(folder / name)
        for name in (
            "nir_tablet.csv.gz",
            "nir_mayonnaise.csv",
            "Data_Cortex_Nuclear.csv",
            "ReplicatedAcousticFeatures-ParkinsonDatabase.csv",
        )
    )
    columns = {
        "tablets": (tablet.iloc[:, 4:], tablet["sample"], tablet["y"], tablet["instrument"]),
        "mayonnaise": (mayonnaise.iloc[:, 9:], mayonnaise["sample"], mayonnaise["oil_type"]),
        "mice": (mice.iloc[:, 1:78], mice["MouseID"].str.split("_").str[0], mice["class"]),
        "voices": (voices.iloc[:, 4:], voices["ID"], voices["Status"]),
    }
    return [Table(name, *(column.to_numpy() for column in parts)) for name, parts in columns.items()]
