"""The variables that limit a process's threads, and the cores that a batch job was given."""

import os

VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
_CORES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "LSB_DJOB_NUMPROC", "NSLOTS")


def job_cores() -> int | None:
    """For each task of this SLURM, PBS, LSF or Grid Engine job. None outside one."""
    numbers = {name: int(text) for name, text in os.environ.items() if _is_count(text)}
    if "SLURM_CPUS_ON_NODE" in numbers:  # which MPI's ranks share
        numbers["SLURM_CPUS_ON_NODE"] //= numbers.get("SLURM_NTASKS", 1)
    return next((max(numbers[name], 1) for name in _CORES if name in numbers), None)


def _is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 7 and int(text) > 0
