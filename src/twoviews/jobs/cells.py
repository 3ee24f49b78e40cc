"""`twoviews.cells.embed`: the fit of a table, in scanpy's style."""

import copy as copying
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, near_misses, warn
from twoviews.core.matrices import dense
from twoviews.dataset.reading import Dataset
from twoviews.dataset.sheet import check_design, design_of
from twoviews.jobs.fit import fit_table
from twoviews.jobs.options import EmbeddingOptions
from twoviews.jobs.placing import representation
from twoviews.jobs.prepared import Prepared, nuisance_of
from twoviews.jobs.table_run import TableRun
from twoviews.tables import Table
from twoviews.tables._cells import layer_names
from twoviews.tables._matrices import gene_names, in_memory
from twoviews.tables._source import MAX_WHOLE_BYTES
from twoviews.tables.preprocess import Preprocess

COMPONENTS = 30
Columns = str | Sequence[str] | None


def embed(
    adata: Any,
    n_components: int | None = None,
    *,
    batch_key: Columns = None,
    replicates_key: Columns = None,
    protect: Columns = None,
    batches: str | None = None,
    strength: float | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_var: Any = None,
    counts: bool = True,
    n_genes: int | str | None = "auto",
    n_comps: int | None = None,
    method: str = "joint-embedding",
    augment: Any = None,
    match: int | None = None,
    alignment: float | str = "auto",
    shrinkage: float | str = "auto",
    key_added: str = "twoviews",
    corrected: bool = False,
    copy: bool = False,
    random_state: int = 0,
) -> TableRun:
    """Embed the cells without their batch effect. Continue with `sc.pp.neighbors(adata, use_rep="X_twoviews")`.

    Writes `obsm["X_twoviews"]`, the loadings in `varm["twoviews"]` (zero for genes not kept), the settings and the
    verdict in `uns["twoviews"]`, and each gene's share of batch effect in `var["twoviews_batch_effect"]`.

    Parameters
    ----------
    n_components, n_comps : the dimensions, under either name: 30, or as many as a small panel allows.
    batch_key, replicates_key : columns of `obs`. With neither, and no `augment`, the result is PCA. With both, samples
        that were run in several batches anchor those.
    protect : columns of `obs` that hold a condition, whose effect is to stay.
    batches : "matched" corrects by the populations that batches share. "means" takes out all that differs.
    strength : how far matched batches are corrected: 0 not at all, 1 as far as the evidence goes, 3 much further.
    layer, use_rep : where the values are, if not in `X`. An entry of `obsm` is used as it is.
    mask_var : the genes to use, as a mask or a column of `var`, such as "highly_variable".
    counts : normalise raw counts to the median depth and take log1p. If False, the values are used as they are.
    n_genes : keep so many of highest variance. "auto" is 2,000 for counts, and otherwise all, as is None.
    method : "joint-embedding" or "reconstruction".
    match : with "means", how many mutual nearest neighbours across batches act as replicates: 15, if there are none.
    augment, alignment, shrinkage, random_state : as in `JointEmbedding`. `Thinning` acts on the raw counts.
    corrected : also write `layers["twoviews"]`, every gene's normalised values less their batch effect.
    copy : leave `adata` as it is, and write to a copy, which is `run.adata`.

    Returns
    -------
    The run. Its `map(query)` adds new batches to the same space, and `save(path)` stores it for `twoviews.load`.

    Examples
    --------
    >>> import anndata
    >>> import numpy as np
    >>> import twoviews as tv
    >>> rng = np.random.default_rng(0)
    >>> kind, donor = np.arange(400) % 2, np.arange(400) // 200
    >>> levels = rng.lognormal(1, 0.7, (2, 100))[kind] * rng.lognormal(0, 0.7, (2, 100))[donor]
    >>> adata = anndata.AnnData(rng.poisson(levels).astype("float32"), obs={"donor": donor.astype(str)})
    >>> run = tv.cells.embed(adata, 2, batch_key="donor")
    >>> Z = adata.obsm["X_twoviews"]
    >>> for groups in (kind, donor):  # the distance between the two kinds of cell, and between the two donors
    ...     print(round(np.linalg.norm(Z[groups == 0].mean(0) - Z[groups == 1].mean(0))))
    6
    0
    """
    if method not in (kinds := ("joint-embedding", "reconstruction")):
        raise InputError(f"There is no method {method!r}. {near_misses(method, kinds)}")
    if None not in (n_components, n_comps) and n_components != n_comps:
        raise InputError("n_comps is another name for n_components. Give one of them.")
    use_rep = None if use_rep == "X" else use_rep
    if use_rep and (layer or corrected or mask_var is not None):
        raise InputError("use_rep takes the place of the genes, so it does not go with layer, mask_var or corrected.")
    keys = {"batch_key": batch_key, "replicates": replicates_key, "protect": protect}
    given: dict[str, Any] = {name: [key] if isinstance(key, str) else key for name, key in keys.items()}
    given |= {"method": method, "augment": augment, "alignment": alignment, "shrinkage": shrinkage, "batches": batches}
    given |= {"match": match if batch_key else None, "seed": random_state, "diagnose": False, "standardize": False}
    given |= {"strength": strength, "layer": layer, "counts": (counts := counts and not use_rep)}
    options = EmbeddingOptions.of(given | {"genes": n_genes if counts and n_genes != "auto" else None})
    if corrected and 4 * adata.n_obs * adata.n_vars > MAX_WHOLE_BYTES:
        raise InputError("The corrected layer is dense, and too large for these cells and genes. Take fewer genes.")

    table = _table(representation(adata, use_rep) if use_rep else adata, layer)
    design = design_of(table, options)
    check_design(design, options, table.others)
    dataset = Dataset.of(adata, options, table, design, {})
    nuisance = nuisance_of(dataset)
    mask = None if use_rep else _mask(adata.var, mask_var, n_genes)
    preprocess = Preprocess(standardize=False, counts=counts, n_genes=n_genes).fit_chunks(table.read)
    preprocess.kept_ = preprocess.kept_ if mask is None else np.flatnonzero(mask)
    prepared = Prepared(dataset, preprocess, nuisance)
    if (k := n_comps if n_components is None else n_components) is None:
        k = max(1, min(COMPONENTS, len(preprocess.kept_) - 1, prepared.rank()))
    run = fit_table(prepared, EmbeddingOptions.of(options.given() | {"k": k}))
    values = _corrected(run, table) if corrected else None

    run.adata = adata if not copy else adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    run.key, run.use_rep, run._names = key_added, use_rep, adata.obs_names
    settings = {"method": method, "batch_key": batch_key, "replicates_key": replicates_key, "protect": protect}
    settings |= {"layer": layer, "use_rep": use_rep, "mask_var": mask_var if isinstance(mask_var, str) else None}
    settings |= {name: run.summary["config"][name] for name in ("counts", "match", "batches", "strength")}
    _write(run, settings | {"depth": preprocess.depth_, "random_state": random_state}, values)
    return run


def _table(cells: Any, layer: str | None) -> Table:
    if layer is not None and layer not in cells.layers:
        raise InputError(f"There is no layer {layer!r}. {near_misses(layer, layer_names(cells))}")
    if (X := cells.X if layer is None else cells.layers[layer]) is None or 0 in cells.shape:
        raise InputError("This AnnData has no values in X. Name the layer that holds them with layer=.")
    genes, others = gene_names(cells.var_names), cells.obs.rename(columns=str).reset_index(drop=True)
    if "id" not in others:
        others.insert(0, "id", cells.obs_names)
    _, read = in_memory("adata", X, genes, others[[]]).load(genes, lambda rows: None)
    return Table(Path("the AnnData"), genes, others, read, format="anndata")


def _mask(var: pd.DataFrame, mask_var: Any, n_genes: Any) -> np.ndarray | None:
    if mask_var is None:
        if "highly_variable" in var and n_genes == "auto":
            warn('var["highly_variable"] is not used unless you ask: add mask_var="highly_variable", or give n_genes.')
        return None
    if n_genes not in ("auto", None):
        raise InputError("mask_var and n_genes both choose the genes. Give one of them.")
    if isinstance(mask_var, str) and mask_var not in var:
        raise InputError(f"var has no column {mask_var!r}. {near_misses(mask_var, map(str, var.columns))}")
    mask = np.asarray(var[mask_var] if isinstance(mask_var, str) else mask_var)
    if mask.shape != (len(var),) or not pd.Series(mask).isin([0, 1]).all() or not mask.any():
        raise InputError(f"mask_var must be True or False for each of the {len(var):,} genes, and True for some.")
    return mask.astype(bool)


def _corrected(run: TableRun, table: Table) -> np.ndarray:
    if run.summary["batches"] is None:
        raise InputError("corrected=True needs matched batches: give batch_key, and not batches='means'.")
    every_gene = copying.copy(run.preprocess)
    every_gene.kept_ = np.arange(len(run.features))
    X, start = np.empty((len(table), len(run.features)), np.float32), 0
    for raw in table.read():
        X[start : (start := start + raw.shape[0])] = dense(every_gene.transform_chunk(raw))
    if run._effects:
        run._effects.subtract(X, run.preprocess.kept_)
    return X


def _embedding(run: TableRun) -> np.ndarray:
    return run.embedding.iloc[:, -len(run.model.eigenvalues_) :].to_numpy()


def _write(run: TableRun, settings: dict[str, Any], corrected: np.ndarray | None) -> None:
    adata, key, model, kept = run.adata, run.key, run.model, run.preprocess.kept_
    adata.obsm[f"X_{key}"] = _embedding(run)
    adata.uns[key] = {
        "params": {name: list(v) if isinstance(v, tuple) else v for name, v in settings.items() if v is not None},
        **{name: getattr(model, f"{name}_") for name in ("eigenvalues", "alignment", "shrinkage")},
        **{name: run.summary[name] for name in ("status", "verdict", "reasons")},
    }
    if (check := run.summary["batches"]) and check["mixing"]:
        adata.uns[key]["check"] = pd.DataFrame(check["mixing"]).T
    # What an earlier call wrote under this key must not pass for this one's.
    adata.varm.pop(key, None)
    if f"{key}_batch_effect" in adata.var:
        del adata.var[f"{key}_batch_effect"]
    if run.use_rep:
        return
    adata.varm[key] = np.zeros((adata.n_vars, len(model.components_)), model.components_.dtype)
    adata.varm[key][kept] = model.components_.T
    if run._shares is not None:
        adata.var[f"{key}_batch_effect"] = pd.Series(run._shares, kept).reindex(range(adata.n_vars)).to_numpy()
    if corrected is not None:
        adata.layers[key] = corrected
