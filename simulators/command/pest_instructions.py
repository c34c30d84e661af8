"""PEST instruction files (PEST++ manual, section 2.4). Commas count as blanks, as in PEST++."""

import re
from dataclasses import dataclass

from .printed import OutputError, number, place

_FIRST_LINE = re.compile(r"\s*[pj]if\s+([^\w\s\[\]():!&])\s*", re.IGNORECASE)
_ITEMS = {
    "line": re.compile(r"l(?P<first>0*[1-9]\d*)", re.IGNORECASE),
    "tab": re.compile(r"t(?P<first>0*[1-9]\d*)", re.IGNORECASE),
    "blank": re.compile(r"w", re.IGNORECASE),
    "free": re.compile(r"!(?P<name>[^!]+)!"),
    "fixed": re.compile(r"\[(?P<name>.+)\](?P<first>0*[1-9]\d*):(?P<last>\d+)"),
    "overlap": re.compile(r"\((?P<name>.+)\)(?P<first>0*[1-9]\d*):(?P<last>\d+)"),
}


@dataclass(frozen=True)
class Item:
    kind: str
    text: str  # as written; of a marker, what to look for
    name: str | None = None
    first: int = 0
    last: int = 0

    @property
    def output(self) -> str | None:
        return None if self.name is None or self.name.lower() == "dum" else self.name


def parse(text: str, source: str) -> list[list[Item]]:
    """The items of each instruction line, with continuations joined."""
    first, *lines = text.removeprefix("\ufeff").splitlines() or [""]
    heading = _FIRST_LINE.fullmatch(first)
    if not heading:
        raise ValueError(f"{source}, line 1 is {first[:80]!r}, but must be like 'pif @'.")
    mark = re.escape(heading[1])
    instructions: list[list[Item]] = []
    for at, line in enumerate(lines, 2):
        words = re.findall(rf"{mark}[^{mark}]+{mark}|[^\s{mark}]+|{mark}", line)
        continued = words[:1] == ["&"] and bool(instructions)
        items = [_item(word, heading[1], f"{source}, line {at}") for word in words[continued:]]
        if continued:
            instructions[-1] += items
        elif items and items[0].kind not in ("line", "marker"):
            raise ValueError(f"{source}, line {at} must start with l1, a marker or '&'.")
        elif items:
            instructions.append(items)
    if not any(item.output for items in instructions for item in items):
        raise ValueError(f"{source} reads no output. Add an item such as !name!.")
    return instructions


def _item(word: str, mark: str, where: str) -> Item:
    if word[0] == mark and len(word) > 2:
        return Item("marker", word[1:-1])
    for kind, pattern in _ITEMS.items():
        if match := pattern.fullmatch(word):
            parts = match.groupdict()
            first = int(parts.get("first", 0))
            if first <= (last := int(parts.get("last", first))):
                return Item(kind, word, parts.get("name"), first, last)
    raise ValueError(
        f"{where}: {word!r} is no instruction. Expected l3, w, t20, {mark}text{mark}, !name!, "
        "[name]5:12 or (name)5:12."
    )


def read(
    instructions: list[list[Item]], lines: list[str], delimiters: str = ""
) -> dict[str, list[float]]:
    """The values of each output; a name that is read several times collects them in order."""
    cursor = _Cursor(lines, delimiters)
    values: dict[str, list[float]] = {}
    steps = [(items, at) for items in instructions for at in range(len(items))]
    for done, (items, at) in enumerate(steps):
        try:
            word = cursor.follow(items, at)
        except OutputError as error:
            upcoming = next(filter(None, (rest[i].output for rest, i in steps[done:])), None)
            raise OutputError(f"{place(cursor.row, upcoming)}: {error}") from None
        if output := items[at].output:
            values.setdefault(output, []).append(number(word, cursor.row, output))
    return values


class _Cursor:
    """On line `row`, counted from 1, with `column` characters passed."""

    def __init__(self, lines: list[str], delimiters: str) -> None:
        self.lines, self.row, self.column = lines, 0, 0
        self.read_to = 0, 0  # the row and column at which the last number ended
        blank = rf"\s,{re.escape(delimiters)}"
        self.word, self.blanks = re.compile(f"[^{blank}]+"), re.compile(f"[{blank}]+")

    def follow(self, items: list[Item], at: int) -> str:
        """Carry out one item, and return the text that it reads, if any."""
        item = items[at]
        if item.kind == "line":
            self.row, self.column = self.row + item.first, 0
            if self.row > len(self.lines):
                raise OutputError(f"the file has only {len(self.lines)} lines.")
            return ""
        if item.kind == "marker" and at == 0:
            self._find_line(items)
        following = items[at + 1] if at + 1 < len(items) else None
        line = self.lines[self.row - 1]
        span = self._span(line, item, following)
        if span is None:
            raise OutputError(
                f"{item.text!r} finds nothing after column {self.column} of {line[:120]!r}."
            )
        self.column = span[1]
        if item.name:
            self.read_to = self.row, span[0] + len(line[span[0] : span[1]].rstrip())
        return line[span[0] : span[1]].strip()

    def _find_line(self, items: list[Item]) -> None:
        """Go down to the next line that holds, in order, all the markers that lead `items`."""
        leading = next((at for at, item in enumerate(items) if item.kind != "marker"), len(items))
        markers = [item.text for item in items[:leading]]
        pattern = re.compile(".*?".join(map(re.escape, markers)))
        for row in range(self.row, len(self.lines)):
            if pattern.search(self.lines[row]):
                self.row, self.column = row + 1, 0
                return
        self.row += 1
        raise OutputError(f"no line from here on holds {' and '.join(map(repr, markers))}.")

    def _span(self, line: str, item: Item, following: Item | None) -> tuple[int, int] | None:
        if item.kind == "marker":
            start = line.find(item.text, self.column)
            return (start, start + len(item.text)) if start >= 0 else None
        if item.kind == "tab":
            return (item.first, item.first) if self.column <= item.first <= len(line) else None
        if item.kind == "fixed":
            return (item.first - 1, item.last) if line[item.first - 1 : item.last].strip() else None
        if item.kind == "overlap":
            start = self.read_to[1] if self.read_to[0] == self.row else 0
            if item.first <= start:
                raise OutputError(
                    f"{item.text!r} starts before the end of the previous number, which is in "
                    f"column {start} of {line[:120]!r}."
                )
            spans = (word.span() for word in self.word.finditer(line, start))
            return next((s for s in spans if s[1] >= item.first and s[0] < item.last), None)
        found = (self.blanks if item.kind == "blank" else self.word).search(line, self.column)
        if found and item.kind == "free" and following and following.kind == "marker":
            end = line.find(following.text, found.start() + 1)
            return found.start(), end if 0 <= end < found.end() else found.end()
        return found.span() if found else None
