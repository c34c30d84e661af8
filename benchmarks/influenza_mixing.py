"""Fit the two constants of influenza on schedules, and set its mixing by age beside Taiwan's.

The reference is the projection of Prem, Cook and Jit (2017). Nothing is fitted to it.
"""

import numpy as np
import pandas as pd
from scipy.optimize import root_scalar

from benchmarks.common import data_folder
from benchmarks.influenza_fit import cases
from simulators import Influenza, read_table
from simulators.influenza.mixing import BANDS
from simulators.influenza.population import FIRST_AGES
from simulators.influenza.rates import PUBLIC_CONTACT

PEOPLE = 100_000
SETTINGS = ["home", "school", "work", "other"]
STAGES = pd.cut(5 * np.arange(len(BANDS)), [0, 5, 20, 65, 200], right=False)
STAGES = STAGES.rename_categories(["0-4", "5-19", "20-64", "65+"])


def fit_constants() -> None:
    groups, scheduled = Influenza(PEOPLE), Influenza(PEOPLE, schedules=True)
    public = {"contact_level": 1, "household_cluster_contact": 0}
    theirs, ours = (m.mixing(public).loc["other"].sum(axis=1).mean() for m in (groups, scheduled))
    chance = PUBLIC_CONTACT * theirs / ours
    print(f"The public chance that gives FluTE's contacts: {chance:.4f}; in use {PUBLIC_CONTACT}")
    target = cases(groups, range(4)).mean()
    level = scheduled.defaults["contact_level"]
    fit = root_scalar(
        lambda level: cases(scheduled, range(4), contact_level=level).mean() - target,
        x0=level,
        x1=1.05 * level,
        xtol=0.01,
    )
    print(f"The contact level that infects {target / PEOPLE:.1%}: {fit.root:.2f}; in use {level}")


def describe(matrices: dict[str, np.ndarray], shares: np.ndarray) -> tuple[np.ndarray, pd.Series]:
    """Reciprocal shares of all contacts between bands, and figures that do not depend on scale."""
    flows = {name: shares[:, None] * matrix for name, matrix in matrices.items()}
    flows = {name: (flow + flow.T) / 2 for name, flow in flows.items()}
    total = sum(flow.sum() for flow in flows.values())
    whole = sum(flows.values()) / total
    by_stage = pd.DataFrame({"contacts": whole.sum(axis=1), "people": shares})
    by_stage = by_stage.groupby(STAGES, observed=True).sum()
    relative = by_stage["contacts"] / by_stage["people"]
    return whole, pd.Series(
        {f"% at {name}": 100 * flow.sum() / total for name, flow in flows.items()}
        | {"% within own band": 100 * np.trace(whole)}
        | {f"contacts at {stage}, mean 1": value for stage, value in relative.items()}
    )


def compare_mixing() -> None:
    folder = data_folder() / "taiwan-contacts"
    people = read_table(folder / "population_by_age.csv", text=["age"])["population"].to_numpy()
    shares = people / people.sum()
    by_year = np.repeat(shares / 5, 5)
    settings = {"age_shares": np.add.reduceat(by_year, FIRST_AGES)}
    prem = {
        name: read_table(folder / f"prem2017_taiwan_{name}.csv")[BANDS].to_numpy()
        for name in SETTINGS
    }
    reference, figures = describe(prem, shares)
    columns = {"Prem et al.": figures}
    for name, model in {
        "schedules": Influenza(PEOPLE, schedules=True, **settings),
        "groups": Influenza(PEOPLE, **settings),
    }.items():
        table = model.mixing()
        matrices = {setting: table.loc[setting].to_numpy() for setting in SETTINGS}
        # A synthetic population's ages are even within each group, so its bands differ a little.
        group = FIRST_AGES.searchsorted(np.arange(85), "right") - 1
        own = (settings["age_shares"] / np.bincount(group))[group]
        whole, figures = describe(matrices, np.add.reduceat(own, np.arange(0, 80, 5)))
        figures["% of contacts between other ages"] = 50 * np.abs(whole - reference).sum()
        for setting in SETTINGS:
            pair = matrices[setting].ravel(), prem[setting].ravel()
            figures[f"correlation at {setting}"] = np.corrcoef(*pair)[0, 1]
        columns[name] = figures
    random = 50 * np.abs(np.outer(shares, shares) - reference).sum()
    print(pd.concat(columns, axis=1).round(2).to_string(na_rep=""))
    print(f"Mixing at random would put {random:.0f}% of contacts between other ages.")


if __name__ == "__main__":
    fit_constants()
    compare_mixing()
