"""Dakota's parameters and results files, in their standard format."""

import re
from collections.abc import Mapping, Sequence

from .printed import OutputError, is_number, number


def parameters_file(texts: Mapping[str, str], responses: Sequence[str], seed: int) -> str:
    """Values alone are asked for, never derivatives. The seed is the evaluation's id."""
    rows: list[tuple[object, str]] = [(len(texts), "variables")]
    rows += [(text, name) for name, text in texts.items()]
    rows += [(len(responses), "functions")]
    rows += [(1, f"ASV_{at}:{name}") for at, name in enumerate(responses, 1)]
    rows += [(len(texts), "derivative_variables")]
    rows += [(at, f"DVV_{at}:{name}") for at, name in enumerate(texts, 1)]
    rows += [(0, "analysis_components"), (seed, "eval_id"), (0, "metadata")]
    return "".join(f"{value:>43} {'_'.join(label.split())}\n" for value, label in rows)


def read_results(lines: list[str], names: Sequence[str]) -> dict[str, list[float]]:
    """One value for each response, in order. Gradients and Hessians, in brackets, are ignored."""
    text = "\n".join(lines)
    if text.lstrip().lower().startswith("fail"):
        raise OutputError(f"the program reports a failure: {text.strip()[:200]!r}.")
    values: list[float] = []
    labels: dict[int, str] = {}
    for at, line in enumerate(re.split(r"(?<!\S)\[", text, maxsplit=1)[0].split("\n"), 1):
        for word in line.split():
            is_label = values and len(values) - 1 not in labels and "**" not in word
            if is_label and not is_number(word):
                labels[len(values) - 1] = word
            else:
                expected = names[len(values)] if len(values) < len(names) else None
                values.append(number(word, at, expected))
    if len(values) != len(names):
        absent = f", so none for {names[len(values)]!r}" if len(values) < len(names) else ""
        raise OutputError(
            f"{len(lines)} lines hold {len(values)} values, not {len(names)}{absent}."
        )
    known = set(names)
    for at, label in labels.items():
        if label != names[at] and label in known:
            raise OutputError(f"value {at + 1} is labelled {label!r}, but should be {names[at]!r}.")
    responses: dict[str, list[float]] = {}
    for name, value in zip(names, values, strict=True):
        responses.setdefault(name, []).append(value)
    return responses
