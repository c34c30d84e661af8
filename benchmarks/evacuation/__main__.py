"""Run one part of the recursive-logit benchmarks and keep its table in benchmarks/results/."""

import argparse
from importlib import import_module

from benchmarks.common import RESULTS
from simulators import write_table

# Each part's summary, and its number of repeats if it has any.
PARTS = {
    "toy": ("values and flows beside the published ones", None),
    "borlange": ("1,832 real trips beside the published estimates", None),
    "table2": ("Table 2 of Iizuka and Hato (2020), with the conditioned estimator", 200),
    "growth": ("error and interval coverage as the samples grow", 50),
    "speed": ("a likelihood and gradient on 10,000 nodes and 100 steps", None),
    "town": ("one evacuation with travel times and shelters that fill", None),
    "calibration": ("the coefficients recovered from counts alone", 30),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evacuation", description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    for name, (summary, samples) in PARTS.items():
        part = parts.add_parser(name, help=summary)
        if samples:
            part.add_argument("--samples", type=int, default=samples, help="data sets to draw")
    options = vars(parser.parse_args())
    name = options.pop("part")
    table = import_module(f"benchmarks.evacuation.{name}").run(**options)
    print(table.to_string(float_format="{:.4g}".format))
    RESULTS.mkdir(exist_ok=True)
    write_table(table.reset_index(), RESULTS / f"evacuation_{name}.csv")


if __name__ == "__main__":
    main()
