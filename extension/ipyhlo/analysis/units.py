"""Formatting of sizes, durations, counts and source lines, for the sentences of an answer."""

from __future__ import annotations

from collections.abc import Iterable

from ipyhlo.ir.model import Source


def size(number: float) -> str:
    power = min(max(int(number).bit_length() - 1, 0) // 10, 4)
    scaled, unit = number / 1024**power, ("B", "KiB", "MiB", "GiB", "TiB")[power]
    return f"{scaled:.0f} {unit}" if scaled >= 100 else f"{scaled:.3g} {unit}"


def duration(seconds: float) -> str:
    scales = ((1, "s"), (1e3, "ms"), (1e6, "µs"))
    scale, unit = next(((scale, unit) for scale, unit in scales if seconds * scale >= 0.9995), (1e9, "ns"))
    return f"{seconds * scale:.0f} {unit}" if seconds * scale >= 100 else f"{seconds * scale:.3g} {unit}"


def about(seconds: float) -> str:
    return f"≈{duration(seconds)}"


def rounded(number: float) -> str:
    for scale, unit in ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M")):
        if number >= 0.9995 * scale:
            return f"{number / scale:.3g} {unit}"
    return f"{number:,.0f}"


def share(part: float, whole: float) -> str:
    ratio = part / whole if whole else 0
    return "<1%" if 0 < ratio < 0.005 else f"{ratio:.0%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def times(count: int | None) -> str:
    if count is None:
        return "an unknown number of times"
    return "once" if count == 1 else f"{count:,} times"


def listed(words: Iterable[object], most: int = 4) -> str:
    *first, last = [str(word) for word in words] or [""]
    if len(first) >= most:
        first, last = first[: most - 1], f"{len(first) - most + 2:,} more"
    return f"{', '.join(first)} and {last}" if first else last


def line(source: Source) -> str:
    return f"line {source.line} of {source.label}"


def excerpt(source: Source) -> str:
    return clipped(source.text, 100)


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def quoted(source: Source) -> str:
    text = excerpt(source)
    return f"{line(source)} (`{text}`)" if text and "`" not in text else line(source)


def loop(source: Source | None) -> str:
    return f"the loop on {line(source)}" if source else "a loop"


def iterations(loops: Iterable[tuple[Source | None, int]]) -> str:
    """A clause, with a leading comma, that names the iteration of each loop. The loops come outermost first."""
    said = [f"iteration {at:,} of {loop(source)}" for source, at in loops]
    return f", in {', within '.join(reversed(said))} (counting from 0)" if said else ""


def lines(sources: Iterable[Source]) -> str:
    places = sorted({source.whole_line: source for source in sources}.values())
    if len({source.file for source in places}) > 1 or len(places) == 1:
        return listed(map(line, places))
    return f"lines {listed((source.line for source in places), most=6)} of {places[0].label}"
