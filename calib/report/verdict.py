"""The questions with which a report opens, and their answers."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from calib.problem.baselines import BEST
from calib.report import floor
from calib.report.evidence import Evidence
from calib.report.wording import count, interval, names, number

Tone = Literal["good", "caution", "unknown"]
Answer = tuple[str, Tone, str]

_TRADE_OFF = 0.9  # rank correlation
_IMPOSED = 0.3  # correlation in the prior
_WORTH_NARROWING = 0.1
_FEW_REPLICATES = 5
_LOOSE = 0.4  # of the prior's width
_MANY = 10  # undetermined parameters
_UNCONFIRMED = "No run has confirmed the best point, so its value is an estimate."


@dataclass(frozen=True)
class Finding:
    """A question, its answer in a word or two, and the reason for that."""

    question: str
    answer: str
    tone: Tone
    reason: str


def findings(evidence: Evidence) -> dict[str, Finding]:
    """By topic: `floor`, `runs`, `parameters`, `bounds` and `outputs` for a calibration;
    `baselines`, `runs` and `bounds` for an objective; `usable` alone if no run is."""
    if evidence.result.verdict is None:
        reason = f"None of its {count(len(evidence.result.records), 'run')} gave usable outputs."
        return {"usable": Finding("Has the study a result?", "No", "caution", reason)}
    fitting = evidence.calibrating
    questions = {
        "floor": (fitting, "Is the fit at the noise floor?", _floor),
        "baselines": (
            evidence.result.settings.get("baselines"),
            "Does it beat the baselines?",
            _baselines,
        ),
        "runs": (True, "Would more runs help?", _more_runs),
        "parameters": (fitting, "Are the parameters determined?", _determined),
        "bounds": (_has_ranges(evidence), "Is a parameter at a bound?", _bounds),
        "outputs": (fitting, "Is every output matched?", _matched),
    }
    return {
        topic: Finding(question, *answer(evidence))
        for topic, (applies, question, answer) in questions.items()
        if applies
    }


def _has_ranges(evidence: Evidence) -> bool:
    return len(evidence.history.space.blocks) > len(evidence.history.space.allocations)


def _confirmed(evidence: Evidence) -> bool:
    return bool(evidence.result.verdict and evidence.result.verdict.runs)


def _exact(evidence: Evidence) -> bool:
    return evidence.calibrating and _confirmed(evidence) and evidence.result.loss < floor.EXACT


def _floor(evidence: Evidence) -> Answer:
    outputs, loss = evidence.outputs, f"The loss is {number(evidence.result.loss, 3)}"
    if not _confirmed(evidence):
        return "Cannot tell", "unknown", _UNCONFIRMED
    if _exact(evidence):
        return "Yes", "good", f"{loss}: the data are matched exactly."
    known = outputs.dropna(subset="floor")
    if known.empty and outputs["unmatched"].any():
        return (
            "No",
            "caution",
            f"{loss}, and even the surrogate's best fit is not within the noise.",
        )
    if known.empty:
        lack = "the best point was not run often enough to show the simulator's noise."
        if evidence.history.deterministic:
            lack = "the simulator is deterministic and no observation noise was stated (noise=)."
        return "Cannot tell", "unknown", f"{loss}, but {lack}"
    if len(known) < len(outputs):
        loss = f"Where noise is known, the loss is {number(floor.pooled(known, 'loss'), 3)}"
    sizes = f"{loss}, and noise alone would give about {number(floor.pooled(known, 'floor'), 2)}."
    replicates = len(evidence.result.verdict.runs) if evidence.result.verdict else 0
    if replicates < _FEW_REPLICATES and not evidence.history.deterministic:
        sizes += f" That floor rests on only {replicates} runs."
    near = floor.pooled(known, "loss") <= floor.NEAR * floor.pooled(known, "floor")
    if known["above"].any() or (known["unmatched"].any() and not near):
        return "No", "caution", sizes + (" But not every output is that close." if near else "")
    if known["unmatched"].any():
        return "In size only", "caution", f"{sizes} But the residuals do not look like that noise."
    if not near:
        return "Cannot tell", "unknown", f"{sizes} The runs are too few to rule out chance."
    if len(_unjudged(outputs)):
        return "In part", "unknown", f"{sizes} None is known for {names(_unjudged(outputs).index)}."
    return "Yes", "good", sizes


def _unjudged(outputs: pd.DataFrame) -> pd.DataFrame:
    return outputs[outputs["floor"].isna() & ~(outputs["loss"] < floor.EXACT)]


def _more_runs(evidence: Evidence) -> Answer:
    if not _confirmed(evidence):
        return "Yes", "caution", f"The study is unfinished. {_UNCONFIRMED}"
    if _exact(evidence) and not evidence.result.settings["goal"].get("noise"):
        return "No", "good", "The fit cannot improve on an exact match."
    space = evidence.history.space
    points, free = len(set(evidence.history.sites)), space.dimension - len(space.allocations)
    if points <= free:
        reason = f"Runs at {count(points, 'point')} cannot explore {count(free, 'direction')}."
        return "Yes", "caution", reason
    if evidence.calibrating and _floor(evidence)[0] == "Yes":
        return _narrower_intervals(evidence)
    return _better_point(evidence)


def _narrower_intervals(evidence: Evidence) -> Answer:
    settled, narrowing = "A closer fit would be a fit to noise", evidence.narrowing
    if evidence.draws is None:
        return "Yes", "caution", f"{settled}, but the runs do not yet give a posterior."
    if narrowing is None:
        return "Not for the fit", "good", f"{settled}."
    share = f"more runs could narrow the intervals by roughly {narrowing:.0%}"
    if narrowing > _WORTH_NARROWING:
        return "For the intervals", "caution", f"{settled}, but {share}."
    return "Little", "good", f"{settled}, and {share}."


def _better_point(evidence: Evidence) -> Answer:
    trend, history = evidence.trend, evidence.history
    if trend is None or evidence.brief:
        return "Probably", "caution", "The search was too short to show whether it had settled."
    if evidence.calibrating and evidence.draws is not None and not history.deterministic:
        outputs = evidence.outputs
        if outputs["above"].any() and not outputs["unmatched"].any():
            return "Probably", "caution", "The surrogate leaves room for a fit within the noise."
    last = f"The last {trend.runs:,} runs"
    lowest = f"the lowest {'loss' if evidence.calibrating else 'objective'} of a single run"
    change = f"{last} took {lowest} from {number(trend.before)} to {number(trend.after)}"
    if trend.gaining:
        return "Probably", "caution", f"{change}, so the search had not settled."
    little = "is little" if evidence.history.deterministic else "luck could do"
    gain = (
        f"{change}, which {little}"
        if trend.after < trend.before
        else f"{last} did not lower {lowest}"
    )
    return "No sign of it", "good", f"{gain}. A better point elsewhere is not ruled out."


def _determined(evidence: Evidence) -> Answer:
    if evidence.pairs is None:
        return "Cannot tell", "unknown", evidence.missing["draws"]
    table, reasons = evidence.parameters, []
    loose, split = (table.index[table[flag]] for flag in ("undetermined", "split"))
    if len(loose):
        reasons.append(f"The data and the runs so far barely narrow the prior of {names(loose)}.")
    if len(loose) > _MANY:
        found = evidence.directions
        reasons.append(
            f"The data fix about {count(found.determined, 'combination')} of the parameters."
        )
    if len(split):
        reasons.append(f"Separate values of {names(split)} fit the data.")
    tied = evidence.pairs[evidence.pairs["correlation"].abs() >= _TRADE_OFF]
    # Shares of a total trade off whatever the data are.
    imposed = [evidence.prior[a].corr(evidence.prior[b]) for a, b, _ in tied.to_numpy()]
    tied = tied.loc[np.abs(imposed) < _IMPOSED]
    for first, second, correlation in tied.head(2).itertuples(index=False):
        reasons.append(f"{names([first, second])} trade off (correlation {correlation:.2f}).")
    if len(loose) or len(split):
        left = len(table) - len(loose) - len(split)
        return f"{left:,} of {len(table):,}" if left else "No", "caution", " ".join(reasons)
    widest = table["width"].idxmax()
    width = f"{number(100 * table['width'].max(), 2)}% of its prior's"
    reasons.append(f"The widest 90% interval, that of {names([widest])}, is {width}.")
    if len(tied):
        return "With a trade-off", "caution", " ".join(reasons)
    if table["width"].max() > _LOOSE:
        return "Loosely", "unknown", " ".join(reasons)
    return "Yes", "good", " ".join(reasons)


def _bounds(evidence: Evidence) -> Answer:
    table = evidence.parameters
    pressed = table[table["at_bound"]]
    if pressed.empty:
        return "No", "good", "Every best value lies inside its range."
    where = f"The best value is at an end of the range for {names(pressed.index)}."
    # A misfit widens every interval, and a range that is too narrow may be its very cause.
    sampled = evidence.calibrating and evidence.draws is not None
    if sampled and _matched(evidence)[0] != "No":
        leaning = pressed.index[_leaning(pressed)]
        if leaning.empty:
            return "Yes", "unknown", f"{where} But the posterior does not press against it."
        if all(_least_possible(evidence.prior[name], table["best"][name]) for name in leaning):
            return "Yes", "unknown", f"{where} That may be the least that makes sense."
    cause = (
        "The data may conflict with" if evidence.calibrating else "Better points may lie outside"
    )
    return "Yes", "caution", f"{where} {cause} the range; widen it if you can."


def _least_possible(prior: pd.Series, best: float) -> bool:
    """Whether `best` is an amount of zero or a count of one, at the bottom of its range."""
    return bool(best <= prior.min() and (best == 0 or (best == 1 and prior.dtype.kind == "i")))


def _leaning(table: pd.DataFrame) -> pd.Series:
    """Whether each posterior gathers at or beside the best value."""
    slack = 0.1 * (table["high"] - table["low"])
    beside = table["best"].between(table["low"] - slack, table["high"] + slack)
    return beside & ~table["undetermined"]


def _matched(evidence: Evidence) -> Answer:
    outputs = evidence.outputs
    if not _confirmed(evidence):
        return "Cannot tell", "unknown", _UNCONFIRMED
    if _exact(evidence):
        return "Yes", "good", "No residual is left."
    missed = outputs[outputs["above"] | outputs["unmatched"]]
    if len(missed):
        reason = f"Noise does not explain the residuals of {names(missed.index)}."
        if _more_runs(evidence)[1] != "good":
            return "Not yet", "caution", f"{reason} The search may still close the gap."
        return (
            "No",
            "caution",
            f"{reason} Suspect the model, its ranges, or noise that was not stated.",
        )
    if len(streaky := outputs.index[outputs["streaky"]]):
        reason = f"The residuals of {names(streaky)} run in streaks, unlike independent errors."
        return "Probably not", "caution", reason
    if len(unjudged := _unjudged(outputs)):
        worst = (
            f"{names(unjudged.index[:1])}, by {number(unjudged['loss'].iloc[0], 2)} of its scale"
        )
        return "Cannot tell", "unknown", f"No noise is known to judge by. Furthest off is {worst}."
    if _floor(evidence)[0] != "Yes":
        worst = f"{names(outputs.index[:1])}, at {outputs['ratio'].iloc[0]:.1f} times its noise"
        return "Cannot tell", "unknown", f"Furthest off is {worst}, which may be chance."
    return "Yes", "good", "No output is further from the data than noise explains."


def _baselines(evidence: Evidence) -> Answer:
    table = evidence.comparison.drop(index=BEST)
    beaten, better = table["difference_low"] > 0, table["difference_high"] < 0
    reason = " ".join(_against(name, row) for name, row in table.head(5).iterrows())
    if beaten.all():
        return "Yes", "good", reason
    if beaten.any():
        return f"{beaten.sum()} of {len(table)}", "caution", reason
    return ("No", "caution", reason) if better.any() else ("Not shown", "unknown", reason)


def _against(name: str, row: pd.Series) -> str:
    gap, low, high = row[["difference", "difference_low", "difference_high"]]
    if math.isnan(low):
        return f"{names([name])} has too few runs on shared seeds to compare."
    if low == high == 0:
        return f"It equals {names([name])}."
    if low <= 0 <= high:
        return f"It cannot be told from {names([name])}."
    ends = f" (95% interval {interval(*sorted([abs(low), abs(high)]))})" if low < high else ""
    return f"It is {number(abs(gap))} {'below' if gap > 0 else 'above'} {names([name])}{ends}."
