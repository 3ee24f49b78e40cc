"""Small simulated data to try each job on. `twoviews demo` writes them as files. The same seed gives the same data."""

import numpy as np
import pandas as pd

__all__ = ["assay", "images", "spectra"]

# A constituent of wheat: the mean and the SD of its percentage, and its bands as (nm, width in nm, height at 100%).
_WHEAT = {
    "protein": (12.5, 1.6, [(1190, 30, 0.2), (1510, 35, 0.6), (1735, 25, 0.3), (2055, 28, 0.9), (2180, 30, 1.0)]),
    "water": (12.0, 1.2, [(1450, 50, 1.2), (1940, 45, 2.2)]),
    "oil": (2.0, 0.4, [(1210, 22, 0.6), (1725, 18, 1.0), (1765, 16, 0.7), (2310, 16, 1.6), (2350, 16, 1.2)]),
    "starch": (66.0, 2.0, [(1200, 40, 0.1), (1540, 90, 0.3), (2100, 60, 0.5), (2290, 45, 0.4), (2500, 90, 0.6)]),
    "cellulose": (2.5, 0.6, [(1365, 20, 0.5), (1780, 22, 0.6), (2335, 20, 1.0)]),
    "pentosans": (6.0, 0.8, [(1590, 35, 0.6), (1820, 25, 0.3), (2255, 20, 0.8)]),
    "sugars": (2.5, 0.5, [(1435, 12, 1.0), (2075, 18, 1.2), (2440, 25, 0.6)]),
    "lignin": (1.0, 0.3, [(1145, 16, 0.7), (1672, 16, 1.3), (2140, 16, 1.0)]),
}
_SHAPES = ("discs", "rings", "rods")


def spectra(samples: int = 80, *, seed: int = 0) -> pd.DataFrame:
    """Near-infrared spectra of wheat, each sample on instruments A and B, with its protein in percent.

    B has a shifted axis, wider bands, and its own gain and baseline. Each measurement has its own scatter and noise,
    and the protein has the error of a reference method, 0.1. Another seed gives other samples on the same instruments.

    >>> import twoviews as tv
    >>> tv.simulate.spectra().iloc[:4, :5].round(2)
       sample instrument  protein  1100  1110
    0  S0-001          A    12.68  0.21  0.21
    1  S0-001          B    12.68  0.34  0.35
    2  S0-002          A    12.24  0.21  0.21
    3  S0-002          B    12.24  0.30  0.30
    """
    rng, nm = np.random.default_rng(seed), np.arange(1100, 2501, 10)
    x = (nm - 1800) / 700
    percent = np.column_stack([rng.normal(mean, sd, samples) for mean, sd, _ in _WHEAT.values()])

    def measured(shift: float, blur: float, gain: np.ndarray | float, baseline: np.ndarray | float) -> np.ndarray:
        pure = np.zeros((len(_WHEAT), len(nm)))
        for row, (*_, bands) in zip(pure, _WHEAT.values(), strict=True):
            for centre, width, height in bands:
                seen = np.hypot(width, blur)
                row += height * width / seen * np.exp(-0.5 * ((nm - centre - shift) / seen) ** 2)
        path, offset, tilt = rng.normal([1, 0, 0], [0.02, 0.015, 0.006], (samples, 3)).T[..., None]
        absorbance = path * (percent / 100 @ pure + 0.3 + 0.1 * x) + offset + tilt * x
        return gain * absorbance + baseline + rng.normal(0, 0.0005, absorbance.shape)

    both = [measured(0, 0, 1, 0), measured(3, 10, 0.96 + 0.02 * x, 0.08 + 0.05 * x**2)]
    about = {
        "sample": np.repeat([f"S{seed}-{number + 1:03}" for number in range(samples)], 2),
        "instrument": np.tile(["A", "B"], samples),
        "protein": np.repeat(rng.normal(percent[:, 0], 0.1).round(2), 2),
    }
    return _table(about, np.stack(both, axis=1).reshape(-1, len(nm)).round(5), [str(each) for each in nm])


def assay(batches: int = 4, *, seed: int = 0) -> pd.DataFrame:
    """Intensities of 60 metabolites by LC-MS, in batches of 41 injections of which every fifth is a pooled QC.

    Each batch has its own level and its own drift along the run order. The samples are in two groups, at random:
    `treated` has twice as much of m01 to m05 as `control`, and half as much of m06 to m10.

    >>> import twoviews as tv
    >>> tv.simulate.assay().iloc[:3, :7]
      sample batch  order    kind    group      m01       m02
    0   QC01    B1      1      qc     pool  33428.4  174205.7
    1   S001    B1      2  sample  treated  49237.7  204200.0
    2   S002    B1      3  sample  control  27438.1  148672.5
    """
    rng, d, each = np.random.default_rng(seed), 60, 41
    batch, place = np.divmod(np.arange(batches * each), each)
    qc, n = place % 5 == 0, len(batch)
    treated = np.zeros(n, bool)
    treated[~qc] = rng.permuted(np.tile([True, False], (batches, 16)), axis=1).ravel()

    effect = np.log(2) * np.repeat([1, -1, 0], [5, 5, d - 10])
    pathways = rng.normal(size=(n, 4)) @ rng.normal(0, 0.12, (4, d))
    biology = (treated[:, None] - 0.5) * effect + pathways + rng.normal(0, 0.25, (n, d))
    time = (place / (each - 1) - 0.5)[:, None]
    level, slope, bend = rng.normal([0, -0.3, 0], [0.35, 0.25, 0.1], (batches, d, 3))[batch].transpose(2, 0, 1)
    instrument = level + slope * time + bend * np.cos(2 * np.pi * time) + rng.normal(0, 0.05, (n, d))
    about = {
        "sample": np.where(qc, [f"QC{i:02}" for i in qc.cumsum()], [f"S{i:03}" for i in (~qc).cumsum()]),
        "batch": [f"B{number + 1}" for number in batch],
        "order": np.arange(n) + 1,
        "kind": np.where(qc, "qc", "sample"),
        "group": np.where(qc, "pool", np.where(treated, "treated", "control")),
    }
    intensities = np.exp(rng.uniform(8, 13, d) + ~qc[:, None] * biology + instrument)
    return _table(about, intensities.round(1), [f"m{j + 1:02}" for j in range(d)])


def images(count: int = 300, *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Pictures of four discs, rings or rods, as uint8 of count × 32 × 32 × 3, and each one's class.

    Only the shape tells the class. Places, sizes, angles and colours are random.

    >>> import twoviews as tv
    >>> pixels, labels = tv.simulate.images(4)
    >>> pixels.shape, labels.tolist()
    ((4, 32, 32, 3), ['discs', 'rings', 'rods', 'discs'])
    """
    rng, kind = np.random.default_rng(seed), np.arange(count) % len(_SHAPES)
    plane = np.arange(32) + 1j * np.arange(32)[:, None]  # a point is a complex number, so that a product turns it
    cover = np.zeros((count, 32, 32))
    for corner in (0, 16, 16j, 16 + 16j):
        across, down, radius, angle = rng.uniform([4, 4, 3.5, 0], [12, 12, 5.5, np.pi], (count, 4)).T[..., None, None]
        z = (plane - corner - across - 1j * down) * np.exp(1j * angle)
        outside = [abs(z) - 0.8 * radius, abs(abs(z) - radius) - 1, abs(z - z.real.clip(-radius, radius)) - 1.4]
        cover = np.maximum(cover, (0.5 - np.choose(kind[:, None, None], outside)).clip(0, 1))
    ground, ink = rng.uniform(20, 45, (count, 1, 1, 3)), rng.uniform(170, 240, (count, 1, 1, 3))
    pixels = ground + cover[..., None] * (ink - ground) + rng.normal(0, 8, (count, 32, 32, 3))
    return pixels.clip(0, 255).astype(np.uint8), np.array(_SHAPES)[kind]


def _table(about: dict, values: np.ndarray, names: list[str]) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(about), pd.DataFrame(values, columns=names)], axis=1)
