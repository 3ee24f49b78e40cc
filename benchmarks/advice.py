"""The advice of `twoviews diagnose IMAGES` against longer runs of every candidate.

Regret is the best candidate's test accuracy less the advised one's, in points. Scores are chosen on some settings and
reported on the others. A trial does not depend on its rivals, so each is trained once to its end, and the halving is
replayed for every score and every draw of training labels. Everything is kept, so this can be stopped and restarted.
The defaults are those of `twoviews reproduce injection`, whose cells serve as the longer runs.
"""

import argparse
import dataclasses
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from twoviews.advice import halving, scores, verdict
from twoviews.advice.candidates import Candidate, candidates_for
from twoviews.advice.trials import Trials
from twoviews.core.files import atomic
from twoviews.core.summary import MODEL, SUMMARY
from twoviews.deep import evaluate, load_run, train
from twoviews.deep.device import choose_device
from twoviews.deep.training.config import LENGTHS, differences, parse_assignment
from twoviews.deep.training.readout_fit import fit_readout, sample_size

TRIAL_SEED = 100  # not that of a longer run, whose luck the trials must not share
UNMATCHED = (*LENGTHS, "readout")  # a readout changes no step, so it is fitted afterwards, and any study's run will do
NEVER, ALWAYS = "never inject", "always inject at 1"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
parser.add_argument("folder", type=Path, help="holds finished runs at any depth; missing ones are trained into it")
parser.add_argument("--images", default=Path(os.environ.get("TWOVIEWS_DATA", "")) / "cifar-10-batches-bin")
parser.add_argument(
    "--choose",
    nargs="+",
    default=["fog:3", "fog:5", "gaussian_blur:5"],
    help="settings on which the scores are chosen: CORRUPTION, or CORRUPTION/SUSPECTED if another noise is suspected",
)
parser.add_argument(
    "--report", nargs="+", default=["none/fog", "spatter:5", "shot_noise:5", "fog:4"], help="and reported"
)
parser.add_argument("--methods", nargs="+", default=["simclr"], help="the fixed rules use the first")
parser.add_argument("--strengths", nargs="+", type=int, default=[1, 2], help="of the injections")
parser.add_argument("--views", type=int, default=153_600, help="of a longer run")
parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the longer runs, whose mean is taken")
parser.add_argument("--share", type=float, default=0.27, help="of the sweep's steps that the trials get")
parser.add_argument("--labels", type=int, default=100, help="in a draw")
parser.add_argument("--draws", type=int, default=20, help="of labels, with none in common")
parser.add_argument("--probe-limit", type=int, default=5000, help="score the longer runs on only so many images")
parser.add_argument("--set", nargs="*", default=["backbone=small-cnn"], metavar="NAME=VALUE", help="for every run")
parser.add_argument("--device", default="cpu", help="of every run")
args = parser.parse_args()
if 1 not in args.strengths or set(args.choose) & set(args.report):
    parser.error("--strengths must hold 1, and no setting may be in both --choose and --report")
SETTINGS = {name: value for text in args.set for name, value in parse_assignment(text).items()}


def digest(*parts):
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=6).hexdigest()


def kept(name, key, compute):
    """A dict of arrays, computed once for each key."""
    path = args.folder / "advice-cache" / f"{name}-{digest(key)}.npz".replace(":", "")
    if not path.exists():
        print(f"Computing {path.name}", file=sys.stderr)
        arrays = compute()
        with atomic(path) as scratch:
            np.savez(scratch, **arrays)
    with np.load(path) as stored:
        return dict(stored)


def recipe(trials, candidate, seed):
    config = dataclasses.replace(trials.untrained[candidate.method].config, inject=candidate.inject, seed=seed)
    return {name: value for name, value in dataclasses.asdict(config).items() if name not in UNMATCHED}


def full_length(trials, method):
    batches = trials.untrained[method].batches
    return max(1, round(args.views / (batches.size * len(batches.views))))


def longer_run(trials, candidate, seed):
    """The folder and summary of a run with this recipe and these images, and within 5% of the length."""
    wanted, steps = recipe(trials, candidate, seed), full_length(trials, candidate.method)
    for path in sorted(args.folder.rglob(SUMMARY)):
        summary = json.loads(path.read_text(encoding="utf-8"))
        if summary.get("kind") == "deep" and summary["data"] == trials.about:
            config = {name: value for name, value in summary["config"].items() if name not in UNMATCHED}
            if not differences(config, wanted) and abs(summary["steps"] - steps) <= 0.05 * steps:
                return path.parent, summary
    own = {"corruption": wanted["corruption"], **candidate._asdict(), "seed": seed}
    name = "-".join(map(str, [*own.values(), digest(wanted, steps, trials.about)])).replace(":", "").lower()
    out = args.folder / "advice-runs" / name
    print(f"Training {out}", file=sys.stderr)
    return out, train(args.images, out, steps=steps, device=args.device, **SETTINGS | own | {"readout": False})


def copy_with_readout(trials, candidate, folder, out):
    """The run as the advised command would have left it."""
    run, batches = load_run(folder, args.device), trials.start(candidate, 1).trainer.batches
    run.encoder.precision, run.encoder.readout = batches.encoder.precision, None
    if trials.untrained[candidate.method].config.readout:
        batches.encoder, batches.seed = run.encoder, run.summary["config"]["seed"]
        run.encoder.readout = fit_readout(batches, sample_size(batches, run.summary["steps"]))
    run.encoder.save(out / MODEL)
    shutil.copy(folder / SUMMARY, out)


def outcome(trials, candidate, seed):
    """A longer run's linear probe, fitted and tested on images like those that it was trained on; and its cost."""
    folder, summary = longer_run(trials, candidate, seed)
    corruption = summary["config"]["corruption"]

    def probe():
        began, options = time.perf_counter(), {"limit": args.probe_limit, "device": args.device}
        with tempfile.TemporaryDirectory() as copy:
            copy_with_readout(trials, candidate, folder, Path(copy))
            found = evaluate(copy, args.images, corruption=corruption or "none", **options)["scores"]
        accuracy = 100 * found["corrupted" if corruption else "clean"]["linear"]
        return {"accuracy": accuracy, "seconds": time.perf_counter() - began}

    key = [summary, args.probe_limit, trials.untrained[candidate.method].config.readout]
    probed = kept(f"probe-{folder.name}", key, probe)
    seconds = summary["seconds"] + float(probed["seconds"])
    return {"accuracy": float(probed["accuracy"]), "steps": summary["steps"], "seconds": seconds}


def whole_trial(trials, candidate, candidates, rounds, labelled):
    """At each round's step, unless it has diverged: the measurement, and the seconds spent so far."""

    def run():
        began, arrays = time.perf_counter(), {}
        trial = trials.start(candidate, rounds[-1].step)
        for _, step in rounds:
            trial.train_until(step)
            if measured := trials.measure(trial, labelled):
                arrays[f"coordinates {step}"] = measured.coordinates.astype(np.float32)
                arrays[f"scores {step}"] = json.dumps(measured.label_free)
            arrays[f"seconds {step}"] = time.perf_counter() - began
        return arrays

    config = recipe(trials, candidate, TRIAL_SEED)
    key = [config, trials.about, candidates, rounds, labelled.tolist()]
    return kept(f"trial-{config['corruption']}-{candidate.method}-{candidate.inject}", key, run)


def study(setting):
    """A row for each way of choosing, and each draw of labels: its regret, and its cost over the sweep's."""
    corruption, _, noise = setting.partition("/")
    noise = noise or corruption.partition(":")[0]
    candidates = candidates_for(args.methods, [f"{noise}:{strength}" for strength in args.strengths])
    began, settings = time.perf_counter(), SETTINGS | {"corruption": corruption, "seed": TRIAL_SEED}
    trials = Trials(args.images, candidates, settings, choose_device(args.device))
    reading = time.perf_counter() - began
    labelled = trials.labelled(args.labels * args.draws)
    if len(labelled) < args.labels * args.draws:
        sys.exit(f"There are only {len(labelled)} labelled training images. Lower --draws or --labels.")
    rounds = halving.plan(len(candidates), int(args.share * sum(full_length(trials, one.method) for one in candidates)))

    runs = {one: pd.DataFrame([outcome(trials, one, seed) for seed in args.seeds]).mean() for one in candidates}
    sweep, best = sum(runs.values()), max(run["accuracy"] for run in runs.values())
    print(f"{setting}: " + "; ".join(f"{one} {run['accuracy']:.1f}" for one, run in runs.items()), flush=True)
    stored = {one: whole_trial(trials, one, candidates, rounds, labelled) for one in candidates}

    def row(rule, kind, choice, **more):
        return {"setting": setting, "rule": rule, "kind": kind, "regret": best - runs[choice]["accuracy"], **more}

    def replay(kind, found):
        """`found` has every estimate by candidate and step."""
        for name in next(iter(found.values())):
            rankings = halving.halve(candidates, rounds, lambda *at, name=name: found.get(at, {}).get(name))
            table = verdict.standings(rankings, rounds)
            seconds = reading + sum(float(stored[one.candidate][f"seconds {one.step}"]) for one in table)
            clear = kind == "labels" and verdict.judge(table, name, args.labels).confident
            cost = {"steps": halving.total_steps(rounds) / sweep["steps"], "seconds": seconds / sweep["seconds"]}
            yield row(name, kind, table[0].candidate, clear=clear, **cost)

    rows = [row(NEVER, "fixed", Candidate(args.methods[0], None))]
    rows += [row(ALWAYS, "fixed", Candidate(args.methods[0], f"{noise}:1"))]
    rows += [row("a random candidate", "fixed", one) for one in candidates]
    alive = [(one, step) for one in candidates for _, step in rounds if f"scores {step}" in stored[one]]
    free = {(one, step): json.loads(str(stored[one][f"scores {step}"])) for one, step in alive}
    rows += replay("label-free", {at: {k: scores.Estimate(v) for k, v in free[at].items()} for at in alive})
    for draw in np.split(np.arange(len(labelled)), args.draws):
        labels = trials.labels[labelled[draw]]
        points = {(one, step): stored[one][f"coordinates {step}"][draw].astype(float) for one, step in alive}
        rows += replay("labels", {at: scores.label_scores(points[at], labels) for at in alive})
    return rows


results = pd.DataFrame([row for setting in [*args.choose, *args.report] for row in study(setting)])
regret = results.pivot_table("regret", ["kind", "rule"], "setting", sort=False)[[*args.choose, *args.report]]
regret.insert(len(args.choose), "CHOSEN ON", regret[args.choose].mean(axis=1))
regret["REPORTED ON"] = regret[args.report].mean(axis=1)
print(f"\nRegret; with labels, the mean of {args.draws} draws of {args.labels}.\n{regret.round(1).to_string()}\n")

with_labels, without = (regret.loc[kind, "CHOSEN ON"].idxmin() for kind in ("labels", "label-free"))
reported = regret["REPORTED ON"].droplevel("kind")
ours = results[(results["rule"] == with_labels) & results["setting"].isin(args.report)]
clear = ours[ours["clear"].astype(bool)]
steps, seconds = ours["steps"].mean(), ours["seconds"].mean()
print(f"On the reported settings: {NEVER} {reported[NEVER]:.1f}, {ALWAYS} {reported[ALWAYS]:.1f}.")
print(
    f"With {args.labels} labels, by {with_labels}: {reported[with_labels]:.1f}, which is "
    f"{'within' if reported[with_labels] <= 2 else 'NOT within'} 2 points. It names a clear winner in "
    f"{len(clear)} of {len(ours)} cases" + (f", with regret {clear['regret'].mean():.1f}." if len(clear) else ".")
)
print(
    f"It costs {steps:.0%} of the sweep's steps and {seconds:.0%} of its time, scoring included, which is "
    f"{'at most' if max(steps, seconds) <= 1 / 3 else 'MORE than'} a third."
)
beats = reported[without] < min(reported[NEVER], reported[ALWAYS])
print(
    f"Without labels, by {without}: {reported[without]:.1f}, which {'beats' if beats else 'does NOT beat'} both rules."
)
print(
    f"So advice/scores.py needs WITH_LABELS = {with_labels!r} and WITHOUT_LABELS = {without if beats else None!r}. "
    f"It has {scores.WITH_LABELS!r} and {scores.WITHOUT_LABELS!r}."
)
