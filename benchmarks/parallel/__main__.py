import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import parallel
from benchmarks.parallel import cluster, memory, recognition, soak, speed


def main() -> None:
    parser = argparse.ArgumentParser(description=parallel.__doc__)
    parser.add_argument("--only", choices=["speed", "soak", "memory", "recognition", "cluster"])
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.only in (None, "speed"):
            table = speed.measure(folder, options.seeds)
            print(table.round(3).to_string(), flush=True)
        for name, module in {"memory": memory, "recognition": recognition}.items():
            if options.only in (None, name):
                print(module.measure(folder).round(2).to_string(), flush=True)
        if options.only in (None, "soak"):
            print("\nSoak:", soak.soak(folder / "soak", runs=1000, kills=20))
            print("\nFull disk:", soak.fill_disk(folder / "full", runs=60))
        if options.only in (None, "cluster"):
            if "CALIB_SLURM_CONF" not in os.environ:
                raise SystemExit("First: export CALIB_SLURM_CONF=$(.ci/slurm.sh start)")
            print("\nOn SLURM:", cluster.Soak(folder / "killed", 200).with_kills(10), flush=True)
            print("\nDetached:", cluster.Soak(folder / "detached", 200).detached())


if __name__ == "__main__":
    main()
