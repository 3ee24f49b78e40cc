"""SimCLR against the autoencoder, with one encoder and one budget: which needs less alignment?

All runs are tested on the same images, so the errors of their differences are paired.
"""

from matplotlib.figure import Figure

from twoviews.report.page import panel
from twoviews.studies.experiments.claims import MISSING, NAMES, UNTRAINED, Accuracies, Claim, Estimate
from twoviews.studies.experiments.figures import COLOURS
from twoviews.studies.result import Topic

JOINT, RECONSTRUCTION = METHODS = ("simclr", "autoencoder")
SEVERITY, INJECTION = 5, 2
_THEORY = "In theory, for linear models"


def claims(found: Accuracies) -> list[Claim]:
    clean = {method: found.paired(method, "none", 0) for method in (*METHODS, UNTRAINED)}
    learns = clean[RECONSTRUCTION] - clean[UNTRAINED]
    listed = [
        Claim(
            "Matched: on clean images the autoencoder beats the untrained network",
            f"by {learns}",
            "–",
            learns.verdict(),
        )
    ]
    for name in _corruptions(found):
        noisy = {method: found.paired(method, name, SEVERITY) for method in METHODS}
        drops = {method: clean[method].drop_to(noisy[method]) for method in METHODS}
        gains = {method: found.paired(method, name, SEVERITY, INJECTION) - noisy[method] for method in METHODS}
        under = f"Matched, {name} {SEVERITY}:"
        listed += [
            _more(
                f"{under} the autoencoder loses a larger share than SimCLR", drops[RECONSTRUCTION], drops[JOINT], "%"
            ),
            _more(f"{under} with no injection SimCLR scores higher", noisy[JOINT], noisy[RECONSTRUCTION]),
            _more(f"{under} injection {INJECTION} gains SimCLR more", gains[JOINT], gains[RECONSTRUCTION]),
        ]
    return listed


def topics(found: Accuracies) -> list[Topic]:
    if not (names := _corruptions(found)):
        return []
    text = (
        "SimCLR and the autoencoder have the same network, steps and number of views, and no readout. Each is trained, "
        "probed and tested on corrupted images, with more and more of that corruption injected into its views. "
        "Bars are one standard error."
    )
    return [Topic("One encoder and one budget", text, {"matched": _along_injection(found, names)})]


def _corruptions(found: Accuracies) -> list[str]:
    return [name for name in found.corruptions if all(found.of(method, name, SEVERITY) for method in METHODS)]


def _more(claim: str, one: Estimate, other: Estimate, unit: str = "") -> Claim:
    lead = one - other
    text = f"{one.value:.1f}{unit} against {other.value:.1f}{unit}, a difference of {lead}" if lead else str(MISSING)
    return Claim(claim, text, _THEORY, lead.verdict())


def _along_injection(found: Accuracies, names: list[str]) -> Figure:
    figure = panel(min(9.2, 2.4 + 3 * len(names)), 3.6)
    for ax, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for method in METHODS:
            points = {inject: point for inject in range(6) if (point := found.of(method, name, SEVERITY, inject))}
            values, errors = zip(*((point.value, point.error) for point in points.values()), strict=True)
            ax.errorbar(list(points), values, errors, color=COLOURS[method], fmt="o-", ms=4, label=NAMES[method])
        if floor := found.of(UNTRAINED, name, SEVERITY):
            ax.axhline(floor.value, color="k", ls=":", label="Untrained")
        ax.set_title(f"{name.replace('_', ' ')} {SEVERITY}", fontsize=10)
        ax.set_xticks(range(6), ["none", *"12345"])
        ax.set(xlabel="injection", ylabel="accuracy (%)")
        ax.spines[["top", "right"]].set_visible(False)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure
