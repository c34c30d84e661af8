"""The page, put together."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calib.records.remarks import stored_notes
from calib.report import facts, failures, project, summary, wording
from calib.report.evidence import Evidence
from calib.report.verdict import findings
from calib.support.process import one_thread

if TYPE_CHECKING:
    from calib.analysis.record import Record


def write(result: Record, path: str | os.PathLike[str], forecast: Any = None) -> Path:
    """Write the report on `result`, making its folder if need be, and return its path.

    `forecast` is the `digest` of one.
    """
    path = Path(path)
    is_store = (
        result.store and result.store.exists() and path.exists() and path.samefile(result.store)
    )
    if is_store or path.is_dir():
        what = "the study's own store" if is_store else "a folder"
        raise ValueError(f"{path} is {what}. Name a file for the report, such as 'report.html'.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with one_thread():
        page = _render(Evidence(result), forecast)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
    return path


def _render(evidence: Evidence, forecast: Any) -> str:
    import jinja2

    from calib.analysis.forecasting.forecast import last_entries
    from calib.report import figures

    result = evidence.result
    notes = stored_notes(result.settings)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("calib.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": wording.number,
        "counted": wording.count,
        "label": wording.label,
        "names": wording.names,
        "setting": wording.setting,
    }
    return environment.get_template("report.html").render(
        evidence=evidence,
        result=result,
        findings=findings(evidence),
        notes=[*notes, *summary.fallback(result)],
        project=project.figures(result),
        panels=figures.panels(evidence, forecast),
        forecast=forecast,
        forecast_ends=forecast and last_entries(forecast["bands"]),
        statuses=Counter(run.status if run.condition_met else "missed" for run in result.records),
        boundary=failures.boundary(result.runs, evidence.names),
        facts=facts,
        most_marginals=figures.MOST_MARGINALS,
        digits_for=wording.digits_for,
        interval=wording.interval,
    )
