"""How much a shared seed narrows the difference that a policy makes, in each form of the model."""

import pandas as pd

from benchmarks.influenza_fit import cases
from simulators import Influenza

PEOPLE, SEEDS = 50_000, range(30)
FORMS = {"groups": {}, "with weekends": {"weekends": True}, "on schedules": {"schedules": True}}
BASE = {"doses": {"elementary": 2000}, "closure_day": 50, "closure_days": 21}
CHANGES = {
    "100 more doses": {"doses": {"elementary": 2100}},
    "a week's more closure": {"closure_days": 28},
}


def main() -> None:
    rows = {}
    for form, settings in FORMS.items():
        model = Influenza(PEOPLE, **settings, **BASE)
        base = cases(model, SEEDS)
        for name, change in CHANGES.items():
            changed = cases(model, SEEDS, **change)
            apart = (base.var(ddof=1) + changed.var(ddof=1)) ** 0.5
            paired = (changed - base).std(ddof=1)
            rows[form, name] = {"sd on different seeds": apart, "sd on one seed": paired}
    print(pd.DataFrame(rows).T.round().to_string())


if __name__ == "__main__":
    main()
