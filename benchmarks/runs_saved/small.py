"""Problems with up to eight parameters."""

import numba
import numpy as np
from scipy.linalg import expm

import simulators
from benchmarks.common import data_folder
from benchmarks.runs_saved.problem import Outputs, Problem, poisson, sampled
from calib import Integer, Real
from calib.support.arrays import Array


def outbreak() -> Problem:
    model = simulators.Outbreak()

    def replicates(x: Array, rng: np.random.Generator, count: int) -> Outputs:
        params = dict(zip(model.parameters, x, strict=True))
        return {"in_bed": model.replicates(params, int(rng.integers(2**62)), count)}

    ranges = [Real(0.5, 5), Real(0.1, 1.5, log=True), Integer(1, 20, log=True)]
    observed = {"in_bed": model.observed["in_bed"].to_numpy()}
    return Problem("outbreak", ranges, observed=observed, **sampled(replicates, 400))


def catchment() -> Problem:
    model = simulators.Hymod.from_file(data_folder() / "hymod-catchment/hymod_input.csv", 1.783)

    def mean(x: Array) -> Outputs:
        outputs = model(dict(zip(model.parameters, x, strict=True)))
        return {"discharge": outputs["discharge"].to_numpy()}

    ranges = [Real(*ends) for ends in model.parameters.values()]
    observed = {"discharge": model.observed["discharge"].to_numpy()}
    return Problem("catchment", ranges, mean, observed=observed)


@numba.njit(cache=True)
def _predator_and_prey(x: Array, years: int) -> Array:
    """Lotka-Volterra by the leapfrog rule, on logarithms, where it is Hamiltonian."""
    growth, predation, death, conversion = x[:4]
    hare, lynx, step = np.log(x[4]), np.log(x[5]), 0.01
    path = np.empty((2, years))
    for year in range(years):
        path[0, year], path[1, year] = hare, lynx
        for _ in range(100):
            hare += step / 2 * (growth - predation * np.exp(lynx))
            lynx += step * (conversion * np.exp(hare) - death)
            hare += step / 2 * (growth - predation * np.exp(lynx))
    return np.exp(path)


def lynx_hare() -> Problem:
    table = simulators.read_table(data_folder() / "lynx-hare/hudson-bay-lynx-hare.csv")
    observed = {"hare": table.iloc[:, 2].to_numpy(), "lynx": table.iloc[:, 1].to_numpy()}

    def mean(x: Array) -> Outputs:
        return dict(zip(observed, _predator_and_prey(x, len(table)), strict=True))

    rate, contact = Real(0.2, 1.5), Real(0.005, 0.06)
    ranges = [rate, contact, rate, contact, Real(10, 60), Real(1, 12)]
    return Problem("lynx-hare", ranges, mean, observed=observed)


def die_outs() -> Problem:
    """An SEIR epidemic from one case, which often dies out. The one observed took off."""

    def replicates(x: Array, rng: np.random.Generator, count: int) -> Outputs:
        reproduction, latent, infectious, reported = x
        people, weeks = 2000, 20
        susceptible, exposed, ill = (np.full(count, start) for start in (people - 1, 0, 1))
        onsets = np.zeros((count, weeks), int)
        for day in range(7 * weeks):
            infected = rng.binomial(
                susceptible, -np.expm1(-reproduction / infectious * ill / people)
            )
            fallen_ill = rng.binomial(exposed, 1 / latent)
            ill += fallen_ill - rng.binomial(ill, 1 / infectious)
            susceptible -= infected
            exposed += infected - fallen_ill
            onsets[:, day // 7] += fallen_ill
        return {"reports": rng.binomial(onsets, reported)}

    return Problem(
        "die-outs",
        [Real(1.2, 3.0), Real(1.5, 5), Real(2, 7), Real(0.1, 0.9)],
        plausible=lambda outputs: outputs["reports"].sum() > 50,
        **sampled(replicates, 500),
    )


def sparse_counts() -> Problem:
    """Weekly admissions and deaths over one wave in a small town: deaths are mostly zeros."""
    weeks = np.arange(30)

    def mean(x: Array) -> Outputs:
        growth, peak, admissions, fatality = x
        onsets, deaths = (np.cosh(growth * (weeks - peak - lag) / 2) ** -2.0 for lag in (0, 2))
        total = admissions * growth / 4
        return {"admissions": total * onsets, "deaths": total * fatality * deaths}

    ranges = [Real(0.5, 1.5), Real(8, 20), Real(50, 1000, log=True), Real(0.02, 0.3, log=True)]
    return Problem("sparse counts", ranges, **poisson(mean))


def bioreactor() -> Problem:
    """Monod growth with decay and a product, measured with error."""

    def mean(x: Array) -> Outputs:
        return dict(zip(("biomass", "substrate", "product"), _monod(x), strict=True))

    ranges = [Real(0.15, 0.6), Real(0.5, 8), Real(0.2, 0.7), Real(0.005, 0.08), Real(0.05, 0.5)]
    return Problem(
        "bioreactor", [*ranges, Real(0.1, 1), Real(0.01, 0.1)], mean, error=0.04, held_out=True
    )


@numba.njit(cache=True)
def _monod(x: Array) -> Array:
    top_rate, half, conversion, decay, biomass, with_growth, at_rest = x
    substrate, product, step = 20.0, 0.0, 0.02
    path = np.empty((3, 20))
    for sample in range(20):
        for _ in range(75):
            eaten = min(
                top_rate * substrate / (half + substrate) * biomass * step / conversion, substrate
            )
            product += with_growth * conversion * eaten + at_rest * biomass * step
            biomass += conversion * eaten - decay * biomass * step
            substrate -= eaten
        path[0, sample], path[1, sample], path[2, sample] = biomass, substrate, product
    return path


def drug_levels() -> Problem:
    """Two compartments after an oral dose, in plasma and in urine."""
    hours = np.array([0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24])

    def mean(x: Array) -> Outputs:
        absorption, clearance, volume, outward, inward = x
        removal = clearance / volume
        rates = np.zeros((4, 4))
        rates[[1, 2, 1, 3], [0, 1, 2, 1]] = absorption, outward, inward, removal
        amounts = expm((rates - np.diag(rates.sum(axis=0))) * hours[:, None, None])[:, :, 0]
        return {"plasma": amounts[:, 1] / volume, "urine": amounts[:, 3]}

    ends = [(0.3, 4), (1, 20), (10, 100), (0.05, 1), (0.05, 1)]
    return Problem(
        "drug levels", [Real(*e, log=True) for e in ends], mean, error=0.03, held_out=True
    )


def toll_plaza() -> Problem:
    """A queue through a morning peak, with drivers who turn away from a long one."""
    minutes = np.arange(120)

    def replicates(x: Array, rng: np.random.Generator, count: int) -> Outputs:
        base, surge, centre, width, service, impatience = x
        demand = base + surge * np.exp(-0.5 * ((minutes - centre) / width) ** 2)
        queue, records = np.zeros(count, int), []
        for rate in demand:
            queue = queue + rng.poisson(rate * np.exp(-impatience * queue))
            served = np.minimum(queue, rng.poisson(service, count))
            queue = queue - served
            records.append((queue, served))
        queues, flows = np.reshape(records, (24, 5, 2, count)).mean(axis=1).transpose(1, 2, 0)
        return {"queue": queues, "flow": flows}

    ends = [(8, 25), (15, 50), (35, 75), (8, 25), (25, 45), (0.001, 0.01)]
    return Problem(
        "toll plaza",
        [Real(*e) for e in ends],
        plausible=lambda outputs: outputs["queue"].max() > 20,
        held_out=True,
        **sampled(replicates, 300),
    )


PROBLEMS = [
    outbreak,
    catchment,
    lynx_hare,
    die_outs,
    sparse_counts,
    drug_levels,
    toll_plaza,
    bioreactor,
]
