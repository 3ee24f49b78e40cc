"""Peak memory and time of `twoviews fit` on generated files, at a tenth of the rows and at all of them.

    python benchmarks/table_scale.py [adjacent] [scattered] [counts] [shallow] [dask]

Each fit is a fresh process on one thread, and includes the diagnosis, embedding.csv and the report. The files go in the
temporary folder, which needs 16 GB.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

LIMIT_GB, LIMIT_RATIO = 1.5, 11


def write_measurements(path, n_rows, scattered):
    """Items measured twice, 200 float64 columns: 8 directions of signal, and 8 stronger ones of nuisance."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    items = rng.permutation(n_rows) // 2 if scattered else np.arange(n_rows) // 2
    signal, mixing = rng.normal(size=(n_rows // 2, 8)), rng.normal(size=(200, 16))
    schema = pa.schema([("item", pa.string()), *((f"f{j}", pa.float64()) for j in range(200))])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for part in np.array_split(items, -(-n_rows // 10**6)):  # row groups as large as pandas makes them
            X = mixing @ np.hstack([signal[part], 3 * rng.normal(size=(len(part), 8))]).T
            for column in X:
                column += rng.random(len(part))
            writer.write_table(pa.table([[f"item{i}" for i in part], *X], schema=schema))


def write_counts(path, n_rows, seen):
    """20,000 genes, of which each cell has `seen`, in two batches of five cell types."""
    import anndata
    import h5py
    import numpy as np
    import pandas as pd
    from scipy import sparse

    rng, n_genes, step, gap = np.random.default_rng(0), 20_000, 5000, 20_000 // seen
    batch, kind = rng.integers(2, size=n_rows), rng.integers(5, size=n_rows)
    rates = rng.gamma(0.5, 4, (5, n_genes)) * rng.gamma(4, 0.25, (2, 1, n_genes))
    obs = pd.DataFrame({"batch": batch, "kind": kind}, index=[f"cell{i}" for i in range(n_rows)])
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=[f"gene{j}" for j in range(n_genes)])).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        for start in range(0, n_rows, step):
            rows = slice(start, start + step)
            genes = gap * np.arange(seen, dtype=np.int32) + rng.integers(gap, size=(step, seen), dtype=np.int32)
            values = 1 + np.floor(2 * rates[batch[rows, None], kind[rows, None], genes] * rng.random(genes.shape))
            X = sparse.csr_matrix((values.ravel(), genes.ravel(), seen * np.arange(step + 1)), (step, n_genes), "f4")
            if start:
                anndata.io.sparse_dataset(file["X"]).append(X)
            else:
                anndata.io.write_elem(file, "X", X)


CELLS = ["--counts", "--batch-key", "batch", "--label", "kind"]
CASES = {
    "adjacent": ("parquet", write_measurements, [False], 5_000_000, ["--replicates", "item"]),
    "scattered": ("parquet", write_measurements, [True], 5_000_000, ["--replicates", "item"]),
    "counts": ("h5ad", write_counts, [1000], 500_000, CELLS),
    "shallow": ("h5ad", write_counts, [250], 500_000, CELLS),
    "dask": ("h5ad", write_counts, [250], 500_000, CELLS),
}


def fit(case, n_rows):
    """Peak gigabytes and CPU seconds. This process stays small, since a child's peak starts from its parent's."""
    extension, write, settings, _, options = CASES[case]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        path = Path(folder, f"table.{extension}")
        writer = multiprocessing.Process(target=write, args=(path, n_rows, *settings))
        writer.start()
        writer.join()
        command = [Path(sys.executable).with_name("twoviews"), "fit", path, "--out", Path(folder, "run"), *options]
        if case == "dask":
            from distributed import Client

            client = stack.enter_context(Client(n_workers=1, threads_per_worker=1, dashboard_address=None))
            command += ["--scheduler", client.scheduler.address]
        process = subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if case == "dask":
            (worker,) = client.run(resource.getrusage, resource.RUSAGE_SELF).values()
            print(f"The worker's peak for {n_rows:,} rows: {worker.ru_maxrss * 1024 / 1e9:.2f} GB")
    if status:
        sys.exit(f"The fit of {case} failed.")
    return usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        n_rows = CASES[case][3]
        (small_peak, small_time), (peak, time) = fit(case, n_rows // 10), fit(case, n_rows)
        print(
            f"{case}: {n_rows // 10:,} rows {small_peak:.2f} GB, {small_time:.0f} s; {n_rows:,} rows {peak:.2f} GB "
            f"(target {LIMIT_GB}), {time:.0f} s; ratio {time / small_time:.1f} (target {LIMIT_RATIO})",
            flush=True,
        )
