"""From time-use diaries to a plan: python examples/diaries_to_policy.py [DIARIES]

Diaries give a town its days, and those days spread an epidemic. The epidemic is calibrated to its
first weeks; vaccine and a school closure are then chosen over what those weeks leave uncertain.
DIARIES is a folder of American Time Use Survey files; without it, synthetic diaries stand in.
The "data" are one run at known rates, so that the posterior can be checked against them.
"""

import sys

import calib
from simulators import Influenza, Schedules
from simulators.schedules import read_diaries, synthetic_diaries

PEOPLE, TODAY, DOSES = 40_000, 35, 3000
TRUTH = {"p_trans": 0.095, "imported_share": 0.004}
SCHOOL_DAY = 60  # illustrative: the town would accept this many cases to keep schools open a day


def cost(outputs):
    return outputs["cases"] + SCHOOL_DAY * outputs["school_days_lost"]


def main(path=None):
    diaries = read_diaries(path) if path else synthetic_diaries()
    schedules = Schedules(diaries).generator()

    so_far = Influenza(PEOPLE, schedules=schedules, days=TODAY)
    observed = {"weekly_incidence": so_far(TRUTH, seed=2026)["weekly_incidence"]}
    ranges = {name: so_far.parameters[name] for name in TRUTH}
    fit = calib.calibrate(so_far, ranges, observed, budget=60, seed=0, store=":memory:")
    print(fit, f"\nThe truth is {TRUTH}. The posterior:", sep="\n")
    print(fit.posterior(1000).quantile([0.05, 0.5, 0.95]), end="\n\n")

    season = Influenza(PEOPLE, schedules=schedules, days=240, vaccine_day=TODAY, rollout_days=14)
    doses = calib.Allocation(total=DOSES, caps=season.group_sizes, step=50)
    levers = {"doses": doses, "closure_day": (TODAY, 120), "closure_days": (0, 90)}
    schools_open = {"closure_day": TODAY, "closure_days": 0}
    baselines = {
        "do nothing": {"doses": {}, **schools_open},
        "pro rata": {"doses": doses.pro_rata(), **schools_open},
        "pro rata, close now": {"doses": doses.pro_rata(), **schools_open, "closure_days": 28},
    }
    plan = calib.minimize(
        season, levers, cost, given=fit, baselines=baselines, budget=100, seed=0, store=":memory:"
    )
    print(plan)
    return fit, plan


if __name__ == "__main__":
    main(*sys.argv[1:2])
