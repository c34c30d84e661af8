"""Calibrate the influenza model to an epidemic's first weeks, then allocate vaccine.

The plan is the best on average over what those weeks leave uncertain. The "data" are one run of
the model at known rates, so that the posterior can be checked against them.
"""

import calib
from simulators import Influenza

PEOPLE, WEEKS = 200_000, 6
TRUTH = {"p_trans": 0.095, "imported_share": 0.0015}

first_weeks = Influenza(PEOPLE, days=7 * WEEKS)
observed = {"weekly_incidence": first_weeks(TRUTH, seed=2026)["weekly_incidence"]}
ranges = {name: first_weeks.parameters[name] for name in TRUTH}
fit = calib.calibrate(first_weeks, ranges, observed, budget=80, store=":memory:")
print(fit, f"\nThe truth is {TRUTH}. The posterior:", sep="\n")
print(fit.posterior(1000).quantile([0.05, 0.5, 0.95]), end="\n\n")

whole_year = Influenza(PEOPLE, vaccine_day=7 * WEEKS)
doses = calib.Allocation(total=22_000, caps=whole_year.group_sizes, step=100)
plan = calib.minimize(
    whole_year,
    {"doses": doses},
    objective="cases",
    given=fit,
    baselines={"pro rata": {"doses": doses.pro_rata()}, "no vaccine": {"doses": {}}},
    budget=80,
    store=":memory:",
)
print(plan)
