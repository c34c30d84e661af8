"""The few activities and locations whose meaning matters, as anyone's diaries may call them."""

from collections.abc import Sequence

from .codes import spelling

# By the survey's name. Activities, then locations.
SYNONYMS = {
    "personal_care": ("sleep", "sleeping"),
    "eating": ("eat", "meal", "meals"),
    "education": ("school", "study"),
    "leisure": ("play", "free_time"),
    "travel": ("trip", "travelling", "traveling", "commute", "transport"),
    "home": ("own_home", "at_home"),
    "school": ("college", "university"),
    "workplace": ("work", "office"),
}


def position(term: str, names: Sequence[str]) -> int | None:
    """Where the survey's `term`, or else a synonym, stands among `names`."""
    spelled = [spelling(name) for name in names]
    found = (spelled.index(word) for word in (term, *SYNONYMS.get(term, ())) if word in spelled)
    return next(found, None)


def required(term: str, names: Sequence[str], purpose: str) -> int:
    found = position(term, names)
    if found is None:
        raise ValueError(
            f"{purpose} needs to know which is {term!r} among {list(names[:30])}. Give it that "
            "name in the diaries."
        )
    return found
