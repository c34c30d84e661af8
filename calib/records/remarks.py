"""What is said beside a study's numbers. It imports nothing heavy, as `calib status` needs it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Remarks:
    """Attributes:
    reliable: Whether the posterior is; None if there is none, or it was not tested.
    posterior: A sentence on it, unless that is among the notes.
    notes: The reason of each finding that calls for caution.
    more_runs: Whether those would help, in a word or two.
    """

    reliable: bool | None
    posterior: str | None
    notes: list[str]
    more_runs: str | None = None

    def lines(self) -> list[str]:
        return [*filter(None, [self.posterior]), *(f"Note: {note}" for note in self.notes)]


def stored_notes(facts: dict[str, Any]) -> list[str]:
    """What the study noticed about its simulator and its store, and what a project said."""
    return [*facts.get("notes", []), *project_of(facts).get("notes", [])]


def doubt_and_notes(facts: dict[str, Any]) -> list[str]:
    return [*filter(None, [doubt_of(facts)]), *stored_notes(facts)]


def doubt_of(facts: dict[str, Any]) -> str | None:
    """Why the study thinks that its simulator has changed, if it does."""
    if not (doubt := facts.get("watch", {}).get("doubt")):
        return None
    state = "has changed" if doubt["upheld"] else "may have changed"
    return f"{doubt['reason']}. The simulator {state}: do not trust this result."


def project_of(facts: dict[str, Any]) -> dict[str, Any]:
    """The `forecasts` and `notes` of a simulator with long tables; nothing for any other."""
    fingerprint = facts.get("simulator") or {}
    return fingerprint.get("project", {}) if fingerprint.get("class") == "Project" else {}
