"""`twoviews.cells.embed`: the fit of a table, in scanpy's style."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, near_misses
from twoviews.jobs.fit import fit_table
from twoviews.jobs.options import NEIGHBOURS, EmbeddingOptions
from twoviews.jobs.prepared import Prepared
from twoviews.jobs.table_run import TableRun
from twoviews.tables import Table, group_ids
from twoviews.tables._matrices import gene_names, in_memory
from twoviews.tables.preprocess import Preprocess


def embed(
    adata: Any,
    n_components: int = 30,
    *,
    batch_key: str | Sequence[str] | None = None,
    replicates_key: str | Sequence[str] | None = None,
    layer: str | None = None,
    counts: bool = True,
    n_genes: int | None = 2000,
    method: str = "joint-embedding",
    augment: Any = None,
    match: int | None = None,
    alignment: float | str = "auto",
    shrinkage: float | str = "auto",
    key_added: str = "twoviews",
    random_state: int = 0,
) -> TableRun:
    """Embed the cells without their batch effect. Continue with `sc.pp.neighbors(adata, use_rep="X_twoviews")`.

    Writes `obsm["X_twoviews"]`, the loadings in `varm["twoviews"]` (zero for genes not kept) and the settings in
    `uns["twoviews"]`. Nothing else in `adata` changes.

    Parameters
    ----------
    batch_key, replicates_key : columns of `obs`. With neither, and no `augment`, the result is PCA.
    layer : where the values are, if not in `X`.
    counts : normalise raw counts to the median depth, take log1p and keep the `n_genes` of highest variance. If False,
        the values are used as they are.
    method : "joint-embedding" or "reconstruction".
    match : how many mutual nearest neighbours across batches act as replicates: 15, or 0 if there are real ones.
    augment, alignment, shrinkage, random_state : as in `JointEmbedding`. `Thinning` acts on the raw counts.

    Returns
    -------
    The run. Its `transform(new_adata)` embeds new cells alike, and `save(path)` stores it for `twoviews.load`.
    """
    if method not in (kinds := ("joint-embedding", "reconstruction")):
        raise InputError(f"There is no method {method!r}. {near_misses(method, kinds)}")
    if layer is not None and layer not in adata.layers:
        raise InputError(f"There is no layer {layer!r}. {near_misses(layer, adata.layers)}")
    if (X := adata.X if layer is None else adata.layers[layer]) is None or 0 in adata.shape:
        raise InputError("This AnnData has no values in X. Name the layer that holds them with layer=.")
    keys = {"batch": batch_key, "replicates": replicates_key}
    columns = {role: [key] if isinstance(key, str) else list(key) for role, key in keys.items() if key is not None}
    nuisance = {role: group_ids(adata.obs, names) for role, names in columns.items()}
    match = (NEIGHBOURS if replicates_key is None else 0) if match is None else match
    given = {"k": n_components, "method": method, "augment": augment, "alignment": alignment, "shrinkage": shrinkage}
    given |= {"batch_key": columns.get("batch"), "replicates": columns.get("replicates"), "seed": random_state}
    given |= {"layer": layer, "counts": counts, "genes": n_genes if counts else None, "standardize": False}
    options = EmbeddingOptions.of(given | {"match": match if batch_key else None, "diagnose": False})

    genes, names = gene_names(adata.var_names), pd.DataFrame({"id": adata.obs_names})
    _, read = in_memory("adata", X, genes, names).load(genes, lambda rows: None)
    preprocess = Preprocess(standardize=False, counts=counts, n_genes=n_genes).fit_chunks(read)
    table = Table(Path("the AnnData"), genes, names, read, format="anndata")
    run = fit_table(adata, Prepared(table, preprocess, nuisance), options)
    model = run.model

    loadings = np.zeros((adata.n_vars, n_components), model.components_.dtype)
    loadings[preprocess.kept_] = model.components_.T
    settings: dict[str, Any] = {
        "method": method,
        "batch_key": batch_key,
        "replicates_key": replicates_key,
        "layer": layer,
    }
    settings |= {"counts": counts, "depth": preprocess.depth_, "match": match, "random_state": random_state}
    adata.obsm[f"X_{key_added}"] = run.embedding.iloc[:, 1:].to_numpy()
    adata.varm[key_added] = loadings
    adata.uns[key_added] = {
        "params": {key: list(v) if isinstance(v, tuple) else v for key, v in settings.items() if v is not None},
        "eigenvalues": model.eigenvalues_,
        "alignment": model.alignment_,
        "shrinkage": model.shrinkage_,
    }
    return run
