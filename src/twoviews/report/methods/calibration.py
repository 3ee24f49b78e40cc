"""The paragraph of `calibrate`."""

from typing import Any

from twoviews.report.methods.words import (
    counted,
    excluded,
    has_replicates,
    joined,
    nuisance_sources,
    of,
    preprocessing,
    size,
    steps_in_words,
)


def sentences(summary: dict[str, Any]) -> list[str]:
    config, targets = summary["config"], summary["targets"]
    if config["like"]:
        return [_update(name, target) for name, target in targets.items()]
    sources = nuisance_sources(config)
    unit = "whole samples, each with all its replicates" if has_replicates(config) else "one sample at a time"
    unit = f"whole groups{of(config['groups'])}" if config["groups"] else unit
    n_left_out = sum(each["left_out"] for each in summary["suspects"])
    return [
        f"A calibration for {joined(targets)} was built from {size(summary)}.",
        excluded(config),
        *preprocessing(summary),
        f"Of the spectra and reference values, {n_left_out:,} failed the checks for outliers and were left out."
        if n_left_out
        else "",
        "It is an average of kernel ridge regressions, with linear and Matérn kernels, weighted by their "
        "cross-validated errors.",
        f"As in Van Assel et al. 2025, each was penalised for responding to {sources}." if sources else "",
        "Simulated shifts of wavelength and gain were treated as nuisance." if summary["data"]["spectrum"] else "",
        f"Cross-validation held out {unit}.",
        *(sentence for name, target in targets.items() for sentence in _result(name, target)),
    ]


def _result(name: str, target: dict[str, Any]) -> list[str]:
    heaviest = target["models"][0]
    steps = [] if heaviest["pretreatment"] == "none" else heaviest["pretreatment"].split(",")
    region = " to ".join(heaviest["region"] or ())
    return [
        f"For {name}, the setting with most weight ({heaviest['weight']:.0%}) used "
        f"{steps_in_words(steps) or 'no further pretreatment'}{f', from {region}' if region else ''}.",
        f"On {counted(target['items'], 'held-out sample')}, {_error(target)}.",
        f"For partial least squares on the same data, {_error(target['pls'])}.",
    ]


def _error(figures: dict[str, Any]) -> str:
    if "rmsep" in figures:
        return f"the root mean square error was {figures['rmsep']:.3g}"
    return f"the balanced accuracy was {figures['balanced_accuracy']:.1%}"


def _update(name: str, target: dict[str, Any]) -> str:
    checked = f"An earlier calibration for {name} was checked on {counted(target['items'], 'new sample')}"
    if (target["offset"], target["slope"]) == (0, 1):
        return f"{checked}, where {_error(target)}. No adjustment of bias or slope clearly helped, so none was made."
    return (
        f"{checked}, and adjusted by an offset of {target['offset']:.3g} and a slope of {target['slope']:.3g}. Before "
        f"that {_error(target['before'])}, and afterwards, with each sample held out in turn, {_error(target)}."
    )
