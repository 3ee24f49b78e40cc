"""`twoviews fit` from Python's start to its report, beside a script that reads, standardises, runs PCA and plots once.

Each is a fresh process. Times are the least of the repeats; compare wall times only on an idle machine.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from protocols import data_path

PEER = """
import sys
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

path, k, others = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
table = pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path)
Z = PCA(k, svd_solver="full").fit_transform(StandardScaler().fit_transform(table.iloc[:, others:].to_numpy()))
table.iloc[:, :others].join(pd.DataFrame(Z)).to_csv("pca.csv")
plt.scatter(Z[:, 0], Z[:, 1])
plt.savefig("pca.png")
"""
TABLETS = ["--replicates", "sample", "--label", "y", "--ignore", "instrument,split"]
ROWS = {  # the file's extension, its rows and features, and the most that the ratio of times should be
    "tablets-csv": ("csv", 1284, 597, 1.5),
    "tablets-parquet": ("parquet", 1284, 597, 1.5),
    "square": ("parquet", 3000, 3000, 1.5),
    "large": ("parquet", 10_000, 5000, 2),
    "wide": ("parquet", 300, 50_000, 2),
}


def write(name, path):
    """The tablets, or items measured three times: two directions of signal, three of nuisance, and unit noise."""
    import numpy as np
    import pandas as pd

    if name.startswith("tablets"):
        table = pd.read_csv(data_path("tabular/nir_tablet.csv.gz"))
    else:
        rng, (n, d) = np.random.default_rng(0), ROWS[name][1:3]
        item = np.arange(n) // 3
        factors = np.hstack([rng.normal(size=(n, 2))[item], 3 * rng.normal(size=(n, 3))])
        table = pd.DataFrame(factors @ rng.normal(size=(5, d)) / 3 + rng.normal(size=(n, d))).add_prefix("f")
        table.insert(0, "item", [f"item{i}" for i in item])
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)


def measure(command, folder):
    """Wall seconds, CPU seconds and peak megabytes. This process stays small: a child's peak starts from its own."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {command}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def compare(name, repeats):
    extension, n, d, target = ROWS[name]
    k, others, options = (8, 4, TABLETS) if name.startswith("tablets") else (4, 1, ["--replicates", "item"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{extension}")
        writer = multiprocessing.Process(target=write, args=(name, path))
        writer.start()
        writer.join()
        program = Path(sys.executable).with_name("twoviews")
        fit = [program, "fit", path, "-k", k, *options, "--out", "run", "--overwrite"]
        runs = [measure(["-c", PEER, path, k, others], folder) + measure(fit, folder) for _ in range(repeats)]
    peer_wall, peer_cpu, peer_peak, wall, cpu, peak = map(min, zip(*runs, strict=True))
    return (
        f"| {name}, {n:,} × {d:,} | {peer_wall:.1f} s | {wall:.1f} s | {wall / peer_wall:.2f} ({target}) "
        f"| {cpu:.1f} / {peer_cpu:.1f} = {cpu / peer_cpu:.2f} "
        f"| {peak:.0f} ({6 * 8e-6 * n * d + 400:.0f}) | {peer_peak:.0f} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", action="append", choices=ROWS, help="Only this row. May be given again.")
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    print("| Table | Script | fit | Ratio (target) | In CPU seconds | Peak MB (target) | Script's peak |")
    print("|---" * 7 + "|")
    for name in given.row or ROWS:
        print(compare(name, given.repeats), flush=True)
