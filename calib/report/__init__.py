"""One self-contained HTML page about a study: `Evidence`, the `findings` from it, and `write`."""

from calib.report.evidence import Evidence
from calib.report.page import write
from calib.report.verdict import Finding, findings

__all__ = ["Evidence", "Finding", "findings", "write"]
