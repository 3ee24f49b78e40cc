"""An embedding of a table: real tables, split by item, and how the coordinates of held-out items are scored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from protocols import data_path
from protocols.correction import mostly_present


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


class Unlabelled(Table):
    def score(self, Z, train, test):
        """The chance that two held-out replicates are nearer each other than two other held-out rows are."""
        first, second = np.triu_indices(len(test), 1)
        return roc_auc_score(self.item[test][first] == self.item[test][second], -pdist(Z[test]))


def _table(name, *columns):
    return Table(name, *(column.to_numpy() for column in columns))


def tablets():
    rows = pd.read_csv(data_path("tabular/nir_tablet.csv.gz"))
    return _table("tablets", rows.iloc[:, 4:], rows["sample"], rows["y"], rows["instrument"])


def mayonnaise():
    rows = pd.read_csv(data_path("tabular/nir_mayonnaise.csv"))
    return _table("mayonnaise", rows.iloc[:, 9:], rows["sample"], rows["oil_type"])


def mice():
    rows = pd.read_csv(data_path("tabular/Data_Cortex_Nuclear.csv"))
    return _table("mice", rows.iloc[:, 1:78], rows["MouseID"].str.split("_").str[0], rows["class"])


def voices():
    rows = pd.read_csv(data_path("tabular/ReplicatedAcousticFeatures-ParkinsonDatabase.csv"))
    return _table("voices", rows.iloc[:, 4:], rows["ID"], rows["Status"])


def corn():
    rows = pd.read_csv(data_path("unseen/corn.csv.gz"))
    return _table("corn", rows.iloc[:, 4:], rows["sample"], rows["y"], rows["instrument"])


def accessions():
    """Two plants of each accession of Arabidopsis, without the QCs."""
    rows = pd.read_csv(data_path("unseen/arabidopsis_gcms.csv.gz")).query("SCode != 'ref'")
    accession = rows["SCode"].to_numpy()
    return Unlabelled("arabidopsis, GC-MS", mostly_present(rows.iloc[:, 4:].to_numpy()), accession, accession)


def tables():
    return [tablets(), mayonnaise(), mice(), voices()]
