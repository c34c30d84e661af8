"""python -m benchmarks.posterior coverage | sbibm"""

import argparse

from benchmarks.posterior import coverage, two_sample
from benchmarks.posterior.problems import PROBLEMS
from benchmarks.posterior.tasks import TASKS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.posterior")
    commands = parser.add_subparsers(dest="command", required=True)
    covering = commands.add_parser("coverage", help=coverage.__doc__)
    covering.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    covering.add_argument("--sets", type=int, default=200, help="data sets for each problem")
    comparing = commands.add_parser("sbibm", help=two_sample.__doc__)
    comparing.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    comparing.add_argument("--folds", type=int, choices=range(1, 6), default=5, help="to score")
    for command in covering, comparing:
        command.add_argument("--fresh", action="store_true", help="do not reuse calib's results")
    given = parser.parse_args()
    if given.command == "coverage":
        table = coverage.measure(given.only, given.sets, given.fresh)
    else:
        table = two_sample.measure(given.only, given.folds, given.fresh)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
