"""What a batch job leaves beside its run's receipt. Jobs import this, so it imports nothing."""

from pathlib import Path


def folder_of(receipt: Path) -> Path:
    return receipt.with_suffix(".job")


def failure_of(receipt: Path) -> Path:
    """A receipt that holds the text of a failure, which no end of a driver can have caused."""
    return receipt.with_suffix(".failed")


def with_jobs(folder: Path | None, pattern: str = "*") -> list[Path]:
    """The receipts, written or not, that have a job."""
    found = folder.glob(f"{pattern}.job") if folder else ()
    return sorted(path.with_suffix("") for path in found)
