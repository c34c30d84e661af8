"""The one judgement of whether the seed changes a simulator's outputs, entry by entry.

A replicate that differs settles it. One that agrees is evidence of determinism only as far as
agreement was unlikely by chance: small counts repeat, and so do outbreaks that die out.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln

from calib.problem.goals.groups import Groups
from calib.support.arrays import Array

_CONVINCING = np.log(1000)  # evidence is minus the logarithm of the chance of a coincidence
_OF_A_FRACTION = _CONVINCING / 1.9  # so that a lone number, which a rare loss may spare, needs two
_MOST_AGREEMENTS = 4  # after which even the smallest counts are believed
ROUNDING = 1e-11  # relative; threads may add numbers up in another order
_MOST_TIES = 0.2  # the share of runs in which an exact value may recur, as it does at a bound
_COUNTED_SHARE = 0.3  # of the entries, above which a simulator is presumed to draw counts


@dataclass(frozen=True)
class Replicates:
    """What runs at one point under different seeds have shown of an outcome's m entries."""

    differed: Array  # (m,)
    evidence: Array  # (m,) that an entry is exact
    counts: Array  # (m,) whether it is a whole number that varies between points
    agreements: int = 0

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(1, bool), np.zeros(1), np.zeros(1, bool))

    @classmethod
    def presumed(cls, noisy: bool) -> Self:
        """As if replicates had shown it, of every entry."""
        return replace(cls.none(), differed=np.array([noisy]), agreements=_MOST_AGREEMENTS)

    @property
    def deterministic(self) -> bool | None:
        """None until replicates have shown which."""
        if self.differed.any():
            return False
        # Counts must vouch for themselves, however rich the other outputs are.
        evidence = self.evidence[self.counts] if self.counts.any() else self.evidence
        convinced = evidence.sum() >= _CONVINCING or self.agreements >= _MOST_AGREEMENTS
        return True if convinced else None

    def noisy(self, groups: Groups) -> Array:
        """For each named output of a noisy simulator, whether the seed may change it."""
        differed, evidence = (
            groups.sum(np.broadcast_to(entries, groups.follows.shape))
            for entries in (self.differed, self.evidence)
        )
        return (differed > 0) | (evidence < _OF_A_FRACTION)

    def exact(self, groups: Groups, values: Array, observed: Array) -> Array:
        """The entries that the seed leaves alone, though it changes others of the same output.

        `values` (n, m) are runs at distinct points.
        """
        exact = np.zeros(len(observed), bool)
        differed, evidence, _ = np.broadcast_arrays(self.differed, self.evidence, exact)
        mixed = (groups.sum(differed) > 0) & (groups.sum(evidence * ~differed) >= _CONVINCING)
        for start, size in zip(groups.starts[mixed], groups.sizes[mixed], strict=True):
            at = slice(start, start + size)
            found = _beyond_chance(values[:, at], ~differed[at], evidence[at], self.agreements)
            # A constant gives no evidence, but where the data miss it they have errors too.
            missed = (np.ptp(values[:, at], axis=0) == 0) & (values[0, at] != observed[at])
            exact[at] = found | (found.any() & missed & ~differed[at])
        return exact

    def with_repeat(self, values: Array, first: Array, elsewhere: Array) -> Self:
        """After one more replicate of the run `first`. `elsewhere` are runs at other points."""
        differs = ~np.isclose(values, first, rtol=ROUNDING, atol=0)
        counts = varying_counts(np.vstack([values, elsewhere]))
        if counts.any() and not values[counts].any() and not differs.any():
            return replace(self, differed=self.differed | differs)  # a rate of zero gives zeros
        # Two Poisson counts of mean c agree with a chance of about (1 + 4 pi c)^-1/2.
        # A fraction that a fit has brought close to a whole observation is still a fraction.
        whole = counts | np.isclose(values, np.rint(values), rtol=ROUNDING, atol=ROUNDING)
        evidence = np.where(whole, counts * np.log1p(4 * np.pi * abs(values)) / 2, _OF_A_FRACTION)
        distinct = np.zeros(len(values), bool)
        distinct[np.unique(values, return_index=True)[1]] = True
        # A floor, a ceiling or a die-out recurs at other points, and so says nothing.
        recurs = (elsewhere == values)[:, ~differs].all(axis=1).any()
        telling = distinct & ~differs & ~recurs
        gained = self.evidence + telling * evidence
        return type(self)(self.differed | differs, gained, counts, self.agreements + 1)


def varying_counts(values: Array) -> Array:
    """Which columns hold whole numbers in every row, and not always the same."""
    return _is_whole(values).all(axis=0) & (np.ptp(values, axis=0) > 0.5)


def look_counted(values: Array) -> bool:
    """Whether the outputs (n, m) are largely counts, which are random until shown otherwise."""
    counted = _is_whole(values).all(axis=0) & (values > 0.5).any(axis=0)
    return bool(counted.sum() > _COUNTED_SHARE * (abs(values) > 1e-6).any(axis=0).sum())


def _beyond_chance(values: Array, agreed: Array, evidence: Array, repeats: int) -> Array:
    """Which of one output's entries `agreed` because they are exact."""
    whole = _is_whole(values).all(axis=0)
    # Multiples of counts, floors and ceilings agree by chance, and so also recur elsewhere.
    fractions = agreed & ~whole
    if fractions.any():
        fractions[fractions] = _ties(values[:, fractions], values[:, ~agreed]) < _MOST_TIES
    fractions &= evidence[fractions].sum() >= _CONVINCING
    # Whole numbers recur in any case, so their evidence must pay for the choice of which agreed.
    # A large one may vary far less than a Poisson count, and so tells no more than a fraction.
    counts = agreed & whole & (np.median(values, axis=0) != 0)
    telling = np.minimum(evidence[counts & (evidence > 0)], repeats * _OF_A_FRACTION)
    total, chosen = whole.sum(), len(telling)
    ways = gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)
    return fractions | (counts & (telling.sum() - ways >= _CONVINCING))


def _ties(values: Array, noisy: Array) -> Array:
    """For each column, the share of its values that recur in it or are among the `noisy` ones."""
    step = ROUNDING * np.median(abs(values[values != 0]))
    ordered = np.sort(np.rint(values / step), axis=0)
    repeated = np.diff(ordered, axis=0, prepend=np.nan) == 0
    return (repeated | np.isin(ordered, np.rint(noisy / step))).mean(axis=0)


def _is_whole(values: Array) -> Array:
    return (abs(values - np.rint(values)) < 1e-6) & (abs(values) < 2**40)
