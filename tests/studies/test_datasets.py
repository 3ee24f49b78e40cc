import numpy as np
import pytest
from scipy import sparse

from twoviews.core.errors import InputError
from twoviews.studies import datasets


def test_cells_are_normalised_for_depth_and_scaled_like_mnist(tmp_path):
    anndata = pytest.importorskip("anndata")
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.uniform(1, 10, (200, 1)) * rng.random(60))
    cells = anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    cells.obs["cell_type"] = ["B", "T"] * 100
    cells.write_h5ad(tmp_path / "pbmc_facs.h5ad")
    Z, Y = datasets.load(datasets.find(tmp_path, ["pbmc_facs"])["pbmc_facs"])

    depths = counts.sum(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(np.cov(np.log1p(counts / depths * np.median(depths)).T))[::-1][:50]
    assert Z.var(axis=0) == pytest.approx(variances / variances.sum() * datasets.MNIST_VARIANCE, rel=1e-4)
    assert Y[:2].tolist() == [[1, 0], [0, 1]]


def test_labels_that_are_absent_damaged_or_too_few_are_named(tmp_path):
    images, labels = tmp_path / "kmnist-test-imgs.npz", tmp_path / "kmnist-test-labels.npz"
    np.savez(images, np.zeros((200, 8, 8)))
    with pytest.raises(InputError, match=r"labels\.npz is missing"):
        datasets.load(images)
    np.savez(labels, np.zeros(199))
    with pytest.raises(InputError, match=r"200 rows, but its labels have shape \(199,\)"):
        datasets.load(images)
    labels.write_bytes(labels.read_bytes()[:100])
    with pytest.raises(InputError, match=r"labels\.npz is not an npz file"):
        datasets.load(images)
