"""The default method with its store on disk, then each call on its result in turn."""

from functools import partial
from pathlib import Path

import calib
from benchmarks.interfaces.inputs import Curved, calibrate
from benchmarks.interfaces.timing import Table, seconds, spell

_STUDIES = [
    (Curved(10, 100), 200),
    (Curved(10, 100), 5000),
    (Curved(30, 300), 200),
    (Curved(30, 300, sparse=True), 200),
    (Curved(30, 300, noise=0), 200),
    (Curved(1000, 1000), 600),
    (Curved(1000, 1000, sparse=True), 600),
    (Curved(5, 100_000), 20),
    (Curved(5, 10_000, named=True), 20),
]


def measure() -> Table:
    _row(Curved(2, 5), 20)  # imports and first calls are not the cost of a run
    return [_row(model, budget) for model, budget in _STUDIES]


def _row(model: Curved, budget: int) -> dict[str, str]:
    fits: list[calib.Result] = []
    fitting = seconds(lambda: fits.append(calibrate(model, budget)))
    fit, page = fits[0], Path("report.html")
    kind = " named" * model.named + " sparse" * model.sparse + " exact" * (not model.noise)
    return {
        "Parameters": f"{model.dimension:,}",
        "Outputs": f"{model.outputs:,}{kind}",
        "Runs": f"{budget:,}",
        "Each run": spell(fitting / budget),
        "`posterior(2000)`": spell(seconds(partial(fit.posterior, 2000))),
        "`predict`": spell(seconds(fit.predict)),
        "`sensitivity`": spell(seconds(fit.sensitivity)),
        "`report`": spell(seconds(partial(fit.report, page))),
        "Page": f"{page.stat().st_size / 1000:,.0f} kB",
    }
