"""BBBC021's wells: held-out compounds' replicates and mechanisms, and false hits, beside z-scores and pycytominer."""

import warnings

from protocols import screens
from protocols.screens import CONTROLS, PLATES, REPLICATES


def pycytominer(table, fitted):
    """Z-scores, selection of features, and sphering on the controls. Six controls are too few to scale a plate by."""
    from pycytominer import feature_select, normalize

    features = list(screens.features(table))
    columns = {"features": features, "meta_features": [name for name in table if name not in features]}
    controls = "Metadata_type == 'negcon'"
    scaled = normalize(table, **columns, method="standardize").set_axis(table.index)
    operations = ["variance_threshold", "correlation_threshold", "drop_na_columns"]
    kept = list(screens.features(feature_select(scaled[fitted], features=features, operation=operations)))
    sphered = normalize(scaled, kept, meta_features=columns["meta_features"], samples=controls, method="spherize")
    return screens.features(sphered).to_numpy()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    everything = REPLICATES | PLATES | CONTROLS
    methods = {
        "z-scores": screens.z_scores,
        "pycytominer": pycytominer,
        "replicates": screens.ours(**REPLICATES),
        "replicates, plates and controls": screens.ours(**everything),
        "the same, -k 50": screens.ours(**everything, k=50),
        "the same, -k all": screens.ours(**everything, k="all"),
    }
    table = screens.bbbc021()
    for name, method in methods.items():
        in_sets = "{} of {} false hits in sets".format(*screens.false_hits_in_sets(method, table))
        print(f"{name}: {screens.score(method, table)}, {in_sets}", flush=True)
