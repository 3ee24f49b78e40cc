import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

import twoviews as tv


def test_a_calibration_on_one_spectrometer_carries_over_to_the_other(data):
    table = pd.read_csv(data / "tabular/nir_tablet.csv.gz")
    train, first, y = (table["split"] != "test").to_numpy(), (table["instrument"] == 1).to_numpy(), table["y"]
    X = StandardScaler().fit(table.iloc[train, 4:]).transform(table.iloc[:, 4:])

    def error(model):
        Z = model.transform(X)
        predicted = LinearRegression().fit(Z[train & first], y[train & first]).predict(Z)
        return np.sqrt(((predicted - y)[~train & ~first] ** 2).mean())

    ours = error(tv.JointEmbedding(8).fit(X[train], replicates=table["sample"][train]))
    assert ours < 5
    assert ours < error(PCA(8, random_state=0).fit(X[train])) / 1.5
