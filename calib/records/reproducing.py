"""Whether a simulator still does what it did: make a stored run again, and compare.

An output that repeats under its seed must come back as it was. Whether one repeats is only asked
once it has differed, and a second run answers. Those that do not repeat are judged against their
noise. Further runs are made only on the way to a refusal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from calib.problem.goals.outputs import Output, as_output, by_name
from calib.support.arrays import Array

ROUNDING = 1e-6  # relative; other processors and libraries move results by less
_MOST_RUNS = 4
_SUSPICIOUS, _DAMNING = 0.01, 0.001  # chances at which to run again, and at last to refuse
_FEW_VALUES = 8  # distinct whole numbers, below which two runs may agree by chance
_ENOUGH_AROUND = 8  # runs, to show a scatter by themselves
_MOST_INDEPENDENT = 10  # entries, since their dependence is seen only between neighbours


@dataclass
class Reference:
    """A stored run, and what is known around it."""

    outputs: Any
    # The numbers that matter in some outputs, on one scale; None if those are unusable.
    measure: Callable[[Any], Array | None]
    replicates: Sequence[Array] = ()  # measures of the other runs at its point
    neighbours: Sequence[Array] = ()  # and of the nearest runs at other points
    unsteady: set[str] = field(default_factory=set)  # outputs known not to repeat under a seed
    deterministic: bool = False  # the numbers that matter are known to have no noise
    edited: bool = False  # the simulator's source or settings have changed


@dataclass
class Finding:
    change: str | None = None  # the output that differs, and how
    within_noise: bool = False  # the outputs that matter differ, but by no more than their noise
    unsteady: set[str] = field(default_factory=set)


def examine(reference: Reference, again: Callable[[], Any], *, frugal: bool = False) -> Finding:
    """Compare `again()` with the reference. If `frugal`, a difference within noise is let pass."""
    runs = [again()]
    before, now = reference.measure(reference.outputs), reference.measure(runs[0])
    assert before is not None
    matters = now is None or now.shape != before.shape or not _close(before, now).all()
    moved = differences(reference.outputs, runs[0], missing_too=matters)
    unsteady = set(reference.unsteady)
    plausible = matters and _SUSPICIOUS < _chance(reference, before, [now]) < 1
    while steady := [name for name in moved if name not in unsteady]:
        if matters and reference.deterministic:
            return Finding(moved[steady[0]])
        if frugal and plausible:
            break
        if len(runs) > 1 and (firm := [name for name in steady if not _is_coarse(runs[0], name)]):
            return Finding(moved[firm[0]])
        if len(runs) == _MOST_RUNS:
            if reference.edited or not _is_familiar(reference, before, [now]):
                return Finding(moved[steady[0]])
            break
        runs.append(again())
        unsteady |= differences(runs[0], runs[-1]).keys()
    if matters and _is_beyond_noise(reference, before, list(map(reference.measure, runs)), again):
        return Finding(f"{next(iter(moved.values()), 'the loss differs')}, far beyond its noise")
    return Finding(None, matters, unsteady)


def _is_beyond_noise(
    reference: Reference, before: Array, measures: list[Array | None], again: Callable[[], Any]
) -> bool:
    while (chance := _chance(reference, before, measures)) < _SUSPICIOUS:
        if _is_familiar(reference, before, measures):
            break
        if len(measures) == _MOST_RUNS:
            return chance < _DAMNING
        measures.append(reference.measure(again()))
    return False


def differences(before: Any, now: Any, *, missing_too: bool = False) -> dict[str, str]:
    """For each output whose numbers differ, a clause that says how. The largest change is first."""
    found, named = [], by_name(now)
    for name, value in by_name(before).items():
        if (old := as_output(value)) is None:
            continue
        if (new := as_output(named[name]) if name in named else None) is None:
            found += [(np.inf, name, f"{name!r} is gone")] * missing_too
        elif difference := _difference(name, old, new):
            found.append((difference[0], name, difference[1]))
    return {name: text for _, name, text in sorted(found, key=lambda entry: -entry[0])}


def _difference(name: str, old: Output, new: Output) -> tuple[float, str] | None:
    before, now = old.values.ravel(), new.values.ravel()
    if before.size != now.size:
        return np.inf, f"{name!r} had {before.size} values and now has {now.size}"
    if old.index is not None and new.index is not None and not old.index.equals(new.index):
        order = new.index.get_indexer(old.index) if new.index.is_unique else np.array([-1])
        if (order < 0).any():
            return np.inf, f"{name!r} has other labels"
        now = new.values[order].ravel()
    if (close := _close(before, now)).all():
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.where(close, 0, np.nan_to_num(abs(now - before), nan=np.inf))
        at = int(gaps.argmax())
        size = np.nan_to_num(gaps[at] / np.fmax.reduce(abs(before) + abs(now)), nan=np.inf)
    label = old.index[at] if old.index is not None and old.values.ndim == 1 else at
    place = f" at {label}" if before.size > 1 else ""
    return size, f"{name!r}{place} was {before[at]:.8g} and is now {now[at]:.8g}"


def _close(before: Array, now: Array) -> Array:
    largest = abs(before[np.isfinite(before)]).max(initial=0)
    return np.isclose(now, before, rtol=ROUNDING, atol=ROUNDING**2 * largest, equal_nan=True)


def _is_coarse(outputs: Any, name: str) -> bool:
    output = as_output(by_name(outputs).get(name, "gone"))
    if output is None or (output.values != np.rint(output.values)).any():
        return False
    return len(np.unique(output.values)) < _FEW_VALUES


def _is_familiar(reference: Reference, before: Array, measures: list[Array | None]) -> bool:
    """Whether a stored run nearby could pass for a new one, as when only some outbreaks die out."""
    new = _usable(before, measures)
    spread = max((np.linalg.norm(one - new[0]) for one in new), default=0.0)
    return any(
        np.linalg.norm(one - other) <= min(2 * spread, np.linalg.norm(one - before) / 2)
        for other in (*reference.replicates, *reference.neighbours)
        for one in new
    )


def _usable(before: Array, measures: list[Array | None]) -> Array:
    return np.array([one for one in measures if one is not None and one.shape == before.shape])


def _chance(reference: Reference, before: Array, measures: list[Array | None]) -> float:
    """The p-value of the new runs' mean, or 1 if nothing shows the noise.

    Replicates are few, so the runs around them serve too: their scatter is at least the noise.
    """
    old, new = np.array([before, *reference.replicates]), _usable(before, measures)
    if not len(new):
        return 1.0
    around = np.array([*old, *reference.neighbours])
    chances = [_f_test(old, new, [old, new])] if len(old) + len(new) > 2 else []
    chances += [_f_test(around, new, [around])] if len(around) >= _ENOUGH_AROUND else []
    return min(0.5, *chances) if chances else 1.0


def _f_test(old: Array, new: Array, scattered: list[Array]) -> float:
    """Of equal means, with the entries pooled and their variance taken from `scattered`.

    The degrees of freedom are Box's: entries count for less where a few hold most of the variance,
    and where neighbours are correlated, as along an epidemic's curve.
    """
    from scipy.special import fdtrc

    residuals = np.vstack([group - group.mean(axis=0) for group in scattered])
    freedom, squares = len(residuals) - len(scattered), (residuals**2).sum(axis=0)
    gap = ((new.mean(axis=0) - old.mean(axis=0)) ** 2).sum() / (1 / len(old) + 1 / len(new))
    if not (total := squares.sum()):
        return float(not gap)
    correlation = abs((residuals[:, 1:] * residuals[:, :-1]).sum() / total)
    independent = (1 - correlation) / (1 + correlation) / ((squares / total) ** 2).sum()
    independent = np.clip(independent, 1, _MOST_INDEPENDENT)
    return float(fdtrc(independent, independent * freedom, gap * freedom / total))
