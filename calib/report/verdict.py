"""The questions with which a report opens, and their answers. The summary quotes the same ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from calib.analysis.run_table import label_text
from calib.records.remarks import doubt_of
from calib.report import bounds, floor, policy
from calib.report.evidence import Evidence
from calib.report.wording import Answer, Tone, count, label, names, number

_TRADE_OFF = 0.9  # rank correlation
_IMPOSED = 0.3  # correlation in the prior
_WORTH_NARROWING = 0.1
_FEW_REPLICATES = 5
_LIKELY = 0.5  # the chance of a misfit, from which a fit is not called good
_DECISIVE = 0.9  # the probability of one value of a choice
_FAR = 3  # times the floor
_LOOSE = 0.4  # of the prior's width
_MANY = 12  # parameters, past which a count of directions says more than their names
_MOSTLY = 0.7  # of the directions
_UNCONFIRMED = "No run has confirmed the best point, so its value is an estimate."
_UNTESTED = "That rests on the posterior, which real runs have not borne out."


@dataclass(frozen=True)
class Finding:
    """A question, its answer in a word or two, and the reason for that."""

    question: str
    answer: str
    tone: Tone
    reason: str


def findings(evidence: Evidence) -> dict[str, Finding]:
    """By topic: `posterior`, `floor`, `runs`, `parameters`, `bounds` and `outputs` for a
    calibration, with `data` and `noise` where there is something to say; `baselines`, `runs` and
    `bounds` for an objective, with any `limits` and `condition`, `seeds` under noise, and `given`
    if that is in doubt; `usable` alone if no run is.
    `simulator` comes first if it may have changed.
    """
    result, fit = evidence.result, evidence.calibrating
    doubt = doubt_of(result.settings)
    first = {"simulator": Finding("Is the simulator unchanged?", "No", "caution", doubt or "")}
    first = first if doubt else {}
    if result.verdict is None:
        reason = f"None of its {count(len(result.records), 'run')} gave usable outputs."
        return first | {"usable": Finding("Has the study a result?", "No", "caution", reason)}
    given = result.settings.get("given") or {}
    conditioned = not fit and result.settings["conditioned"]
    questions: dict[str, tuple[Any, str, Callable[[Evidence], Answer]]] = {
        "data": (fit and len(evidence.outliers), "Are the observations sound?", _data),
        "posterior": (fit, "Is the posterior reliable?", _posterior),
        "given": (given.get("reliable") is False, "Is the calibration reliable?", _given),
        "limits": (result.verdict.limits, "Does it keep to the limits?", policy.limits),
        "condition": (conditioned, "Does it meet the condition?", policy.condition),
        "floor": (fit, "Is the fit at the noise floor?", _floor),
        "baselines": (
            result.settings.get("baselines"),
            "Does it beat the baselines?",
            policy.baselines,
        ),
        "seeds": (policy.has_seeds(result), "Could a rare loss change it?", policy.seeds),
        "runs": (True, "Would more runs help?", _more_runs),
        "parameters": (fit, "Are the parameters determined?", _determined),
        "bounds": (_has_ranges(evidence), "Is a parameter at a bound?", _bounds),
        "outputs": (fit, "Is every output matched?", _matched),
        "noise": (fit and evidence.unstated, "Would stating the noise help?", _noise),
    }
    found = {
        topic: Finding(question, *answer(evidence))
        for topic, (applies, question, answer) in questions.items()
        if applies
    }
    if doubt or "data" in found:  # nothing is good that may rest on the wrong runs or data
        found |= {t: replace(f, tone="unknown") for t, f in found.items() if f.tone == "good"}
    return first | found


def _has_ranges(evidence: Evidence) -> bool:
    return len(evidence.history.space.blocks) > len(evidence.history.space.allocations)


def _data(evidence: Evidence) -> Answer:
    sentences = []
    for name, rows in list(evidence.outliers.groupby("output", sort=False))[:3]:
        values = rows.sort_values("share", ascending=False)["observed"].unique()
        shown = ", ".join(f"{value:.10g}" for value in values[:3]) + ", …" * (len(values) > 3)
        places = [label(label_text(place)) for place in rows["index"][:3]]
        where = ", ".join(places) + f" and {len(rows) - 3:,} more" * (len(rows) > 3)
        sentences.append(
            f"{rows['share'].sum():.0%} of the misfit of {names([name])} comes from "
            f"{count(len(rows), 'observation')} of {shown} (at {where})."
        )
    remedy = "Mark a missing value with NaN, and allow for real outliers with noise=StudentT()."
    return "Check them", "caution", " ".join([*sentences, remedy])


def _posterior(evidence: Evidence) -> Answer:
    if lost := evidence.result.settings.get("lost"):
        return "Cannot tell", "unknown", f"The posterior needs {lost}, and a store holds no code."
    if evidence.reliability is None:
        reason = "The posterior was not tested for this summary; the report and .reliable do that."
        return "Not tested", "unknown", reason
    if evidence.reliable and evidence.by_threshold:
        return "Not tested", "unknown", "Real runs do not test BOLFI's threshold posterior."
    answer: tuple[str, Tone] = ("Yes", "good") if evidence.reliable else ("Not yet", "caution")
    return *answer, str(evidence.reliability)


def _given(evidence: Evidence) -> Answer:
    reason = "This study averages over a posterior that real runs had not borne out."
    return "Not yet", "caution", f"{reason} Give the calibration more runs, and repeat it."


def _noise(evidence: Evidence) -> Answer:
    return "Yes", "caution", " ".join(evidence.unstated)


def _floor(evidence: Evidence) -> Answer:
    outputs, loss = evidence.misfit, f"The loss is {number(evidence.result.loss, 3)}"
    if not evidence.confirmed:
        return "Cannot tell", "unknown", _UNCONFIRMED
    if evidence.shortfall is not None:
        return "Far below it", "caution", _overfitting(evidence, evidence.shortfall)
    if evidence.exact:
        return "Yes", "good", f"{loss}: the data are matched exactly."
    known = outputs.dropna(subset="floor")
    if known.empty and outputs["unmatched"].any():
        return "No", "caution", f"{loss}, and even the emulator's best fit is not within the noise."
    if known.empty:
        lack = "the best point was not run often enough to show the simulator's noise."
        if evidence.history.deterministic:
            lack = "the simulator is deterministic and the size of the errors was not stated."
        return "Cannot tell", "unknown", f"{loss}, but {lack}"
    if len(known) < len(outputs):
        loss = f"Where noise is known, the loss is {number(floor.pooled(known, 'loss'), 3)}"
    sizes = f"{loss}, and noise alone would give about {number(floor.pooled(known, 'floor'), 2)}."
    replicates = len(evidence.result.verdict.runs) if evidence.result.verdict else 0
    if replicates < _FEW_REPLICATES and not evidence.history.deterministic:
        sizes += f" That floor rests on only {replicates} runs."
    ratio = floor.pooled(known, "loss") / floor.pooled(known, "floor")
    if known["unmatched"].any() and ratio > floor.NEAR:
        return "No", "caution", sizes
    if known["unmatched"].any():
        return "In size only", "caution", f"{sizes} But the residuals do not look like that noise."
    if ratio > _FAR:
        return "No" if evidence.reliable else "Not yet", "caution", sizes
    if ratio > floor.NEAR:
        return "Cannot tell", "unknown", f"{sizes} The runs do not rule out chance."
    if len(doubted := known.index[known["chance"] > _LIKELY]):
        return "Cannot tell", "unknown", f"{sizes} But {names(doubted)} may well misfit."
    if len(_unjudged(outputs)):
        return "In part", "unknown", f"{sizes} None is known for {names(_unjudged(outputs).index)}."
    if len(learned := known.index[known["learned"]]):
        reason = f"{sizes} But the noise of {names(learned)} was sized by these same residuals."
        return "As learned", "unknown", reason
    if not evidence.reliable:
        return "Probably", "unknown", f"{sizes} The test of their shape needs a reliable posterior."
    return "Yes", "good", sizes


def _overfitting(evidence: Evidence, share: float) -> str:
    dimension, observations = evidence.history.space.dimension, evidence.history.outcomes.shape[1]
    reason = f"The residuals are only {share:.0%} of the stated noise."
    if 2 * dimension < observations:
        return f"{reason} That is overfitting, or else the noise is stated too large."
    return (
        f"{reason} That is overfitting: {count(dimension, 'parameter')} can follow the errors of "
        f"{count(observations, 'observation')}. Rely on the posterior's draws, not on best."
    )


def _unjudged(outputs: pd.DataFrame) -> pd.DataFrame:
    return outputs[outputs["floor"].isna() & ~(outputs["loss"] < floor.EXACT)]


def _more_runs(evidence: Evidence) -> Answer:
    if not evidence.confirmed:
        over = evidence.history.spent >= (evidence.result.settings["budget"] or math.inf)
        return (
            "Yes",
            "caution",
            _UNCONFIRMED if over else f"The study is unfinished. {_UNCONFIRMED}",
        )
    if policy.is_struck(evidence.result):
        return "Yes", "caution", "They would bring more seeds, and so the rate of the rare loss."
    if evidence.result.stopped == "exhausted":
        return "No", "good", "Every possible point has been tried."
    if evidence.result.verdict and evidence.result.verdict.front:
        return "Cannot tell", "unknown", "The front is predicted, and only best was confirmed."
    if evidence.result.verdict and evidence.result.verdict.limits:
        return "Cannot tell", "unknown", "More runs would let the plan lie nearer to its limits."
    space = evidence.history.space
    points, free = (
        len(set(evidence.result.learned_from.sites)),
        space.dimension - len(space.allocations),
    )
    if points <= free:
        reason = f"Runs at {count(points, 'point')} cannot explore {count(free, 'direction')}."
        return "Yes", "caution", reason
    if not evidence.calibrating:
        return _better_point(evidence)
    settled = evidence.exact or _floor(evidence)[0] in ("Yes", "Probably", "Far below it")
    answer, tone, reason = _better_point(evidence)
    if settled:
        closer = "an exact match cannot improve" if evidence.exact else "closer is a fit to noise"
        answer, tone, reason = (
            "Not for the fit",
            "good",
            f"The fit is as close as it need be: {closer}.",
        )
    if evidence.reliability is None:
        return answer, "unknown" if tone == "good" else tone, reason
    if not evidence.reliable:
        more = f"The posterior likely needs about {evidence.reliability.more_runs:,} more."
        return "Yes", "caution", f"{more} {reason}"
    if not settled or evidence.narrowing is None:
        return answer, tone, reason
    reason += f" More runs could narrow the intervals by roughly {evidence.narrowing:.0%}."
    if evidence.narrowing > _WORTH_NARROWING:
        return "For the intervals", "unknown", reason
    return "Little", "good", reason


def _better_point(evidence: Evidence) -> Answer:
    if evidence.result.stopped == "converged":
        reason = "The study ran until its search had converged."
        return "No sign of it", "good", f"{reason} A better point elsewhere is not ruled out."
    trend = evidence.trend
    if trend is None or evidence.brief:
        return "Probably", "caution", "The search was too short to show whether it had settled."
    last = f"The last {trend.runs:,} runs"
    lowest = f"the lowest {'loss' if evidence.calibrating else 'objective'} of a single run"
    change = f"{last} took {lowest} from {number(trend.before)} to {number(trend.after)}"
    if trend.gaining:
        return "Probably", "caution", f"{change}, so the search had not settled."
    little = "is little" if evidence.history.deterministic else "luck could do"
    gain = f"{change}, which {little}"
    if number(trend.after) == number(trend.before):
        gain = f"{last} left {lowest} at {number(trend.after)}"
    return "No sign of it", "good", f"{gain}. A better point elsewhere is not ruled out."


def _determined(evidence: Evidence) -> Answer:
    dimension, likelihood = evidence.history.space.dimension, evidence.likelihood
    if likelihood is None:
        return "Cannot tell", "unknown", evidence.missing.get("likelihood", _UNTESTED)
    if not evidence.reliable:
        runs, observations = evidence.history.outcomes.shape
        may_be_loose = dimension > min(_MANY, runs - 1, observations)
        if may_be_loose and evidence.directions.determined < dimension:
            return "Not yet", "caution", str(evidence.directions)
        return "Not known yet", "unknown", _UNTESTED
    reasons = []
    if few := dimension > _MANY and likelihood.determined < _MOSTLY * dimension:
        fixed = round(likelihood.determined)
        reasons.append(f"The data determine {fixed:,} of {dimension:,} directions, or about that.")
    if not evidence.sampling or evidence.pairs is None:
        return ("In part", "caution", reasons[0]) if few else ("Not tested", "unknown", "")
    sentences, decided = _choices(evidence)
    answer, tone, reason = _numbers(evidence, few) if evidence.names else ("Yes", "good", "")
    if not decided and tone != "caution":
        answer, tone = "Not every choice", "caution"
    return answer, tone, " ".join([*reasons, *sentences, reason]).strip()


def _choices(evidence: Evidence) -> tuple[list[str], bool]:
    """A sentence on each `Choice`, and whether the data decide them all."""
    if (table := evidence.choices) is None:
        return [], True
    likeliest = table.loc[table.groupby("parameter")["probability"].idxmax()]
    sentences = [
        f"The data {'decide' if chance >= _DECISIVE else 'do not decide'} {names([name])}: its "
        f"likeliest value is {names([value])}, at {chance:.0%}."
        for name, value, chance in likeliest.itertuples(index=False)
    ]
    return sentences, likeliest["probability"].min() >= _DECISIVE


def _numbers(evidence: Evidence, few: bool) -> Answer:
    """Of the parameters that are no `Choice`. `few` says that most directions are left open."""
    assert evidence.pairs is not None
    table, reasons = evidence.parameters, []
    loose, split = (table.index[table[flag]] for flag in ("undetermined", "split"))
    if len(open_ := loose[~table["inherited"][loose]]):
        reasons.append(f"The data barely narrow the prior of {names(open_)}.")
    if len(carried := table.index[table["inherited"]]):
        reasons.append(
            f"The data say little of {names(carried)}, which the prior ties to other entries."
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
    if few:
        return "In part", "caution", " ".join(reasons)
    if len(tied):
        return "With a trade-off", "caution", " ".join(reasons)
    if table["width"].max() > _LOOSE:
        return "Loosely", "unknown", " ".join(reasons)
    return "Yes", "good", " ".join(reasons)


def _bounds(evidence: Evidence) -> Answer:
    table = evidence.bounds
    at_end, fitted = table[table["at_bound"]], evidence.calibrating
    settled = evidence.exact or (fitted and _floor(evidence)[1] == "good")
    stuck = table["wide"] & (table["at_bound"] | (table["cramped"] & (not settled)))
    logs = (
        f"The range of {names(table.index[stuck])} spans orders of magnitude. Search it by ratios, "
        "with Real(low, high, log=True)."
    )
    if at_end.empty and stuck.any():
        return "Near one", "caution", logs
    if not bounds.has_bounds(evidence.history.space).any():
        return "No", "good", "Every parameter has a prior, and no range that could hold it back."
    if at_end.empty and fitted and not evidence.reliable:
        return "Not so far", "unknown", "Every best value lies inside its range."
    if at_end.empty:
        return "No", "good", "Every best value lies inside its range."
    where = f"The best value is at or beside an end of the range for {names(at_end.index)}."
    if fitted and len(evidence.outliers):
        return "Yes", "unknown", f"{where} The observations named above may have driven it there."
    if stuck.any():
        return "Yes", "caution", f"{where} {logs}"
    if fitted and evidence.shortfall is not None and not evidence.exact:
        return "Yes", "unknown", f"{where} Overfitting may have driven it there."
    if fitted and not evidence.misfit["unmatched"].any():
        if not at_end["pressed"].any():
            return "Yes", "unknown", f"{where} But the posterior does not press against it."
        if at_end["least"][at_end["pressed"]].all():
            return "Yes", "unknown", f"{where} That may be the least that makes sense."
    cause = "The data may conflict with" if fitted else "Better points may lie outside"
    return "Yes", "caution", f"{where} {cause} the range; widen it if you can."


def _matched(evidence: Evidence) -> Answer:
    outputs = evidence.misfit
    if not evidence.confirmed:
        return "Cannot tell", "unknown", _UNCONFIRMED
    if evidence.exact:
        return "Yes", "good", "No residual is left."
    if len(missed := outputs.index[outputs["unmatched"]]):
        reason = f"Noise does not explain the residuals of {names(missed)}."
        if len(evidence.outliers):
            return "No", "caution", reason
        if _better_point(evidence)[1] != "good":
            return "Not yet", "caution", f"{reason} The search may still close the gap."
        suspects = "Suspect the model, its ranges, or noise that was not stated."
        return "No", "caution", f"{reason} {suspects}"
    if len(unjudged := _unjudged(outputs)):
        worst = (
            f"{names(unjudged.index[:1])}, by {number(unjudged['loss'].iloc[0], 2)} of its scale"
        )
        return "Cannot tell", "unknown", f"No noise is known to judge by. Furthest off is {worst}."
    if not evidence.reliable:
        return "Not known yet", "unknown", _UNTESTED
    if _floor(evidence)[0] in ("No", "Cannot tell"):
        worst = f"{names(outputs.index[:1])}, at {outputs['ratio'].iloc[0]:.1f} times its noise"
        return "Cannot tell", "unknown", f"Furthest off is {worst}, which may be chance."
    return "Yes", "good", "No output is further from the data than noise explains."
