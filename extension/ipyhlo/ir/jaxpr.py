"""The parser of jaxprs. It reads the printed text as a flat list of equations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from ipyhlo.ir.model import Listing, Op, Source

_EQUATION = re.compile(r"(?<![\w=])(?P<results>(?:\w+:\S+ )+)= (?P<name>\w+)")
_VALUE = re.compile(r"(?<![\w=.<'\"])[a-z_]{1,4}(?=:| |,|\)|$)(?<!\bin)(?<!\blet)")
_COMMENT = re.compile(r"\s+#(?: .+?:\d+.*| *)$")
_BEFORE_AN_EQUATION = re.compile(r"(?:(?<=\. let)|;) (?=(?:\w+:\S+ )+= )")


def parse(text: str, sources: Callable[[], list[Source | None]]) -> Listing:
    """`sources` has one for each of the text's `equations`."""
    lines = _one_equation_to_a_line(text)
    ops: list[Op] = []
    values: dict[str, tuple[int, int]] = {}
    pending: dict[int, int] = {}  # by indentation: equations whose operands follow their closing bracket
    for number, line in enumerate(lines):
        body = _COMMENT.sub("", line)
        if not body.strip():
            continue
        indent = len(body) - len(body.lstrip())
        head = _EQUATION.search(body)
        if not head and indent - 2 in pending and re.match(r" +\w+=(?!.*lambda)", body):  # an equation's parameter
            op = ops[pending[indent - 2]]
            op.key += re.sub(r"0x[0-9a-f]+", "", body)
            op.more_lines += (number,)
            continue
        if not head and indent in pending and body.lstrip().startswith("]"):
            op, rest = ops[pending.pop(indent)], body.strip()
            op.more_lines += (number,)
            op.operands += tuple(values[name] for name in _VALUE.findall(rest) if name in values)
        else:
            results, name, rest = (*head.groups(), body[head.end() :]) if head else ("", "", body)
            type_, defined = " ".join(re.findall(r":(\S+)", results)), re.findall(r"(\w+):", body)
            operands = tuple(values[used] for used in _VALUE.findall(rest) if used in values and used not in defined)
            op = Op(name, results.partition(":")[0], type_ + name, number, operands=operands, type=type_)
            if head and body.endswith("["):
                pending[indent] = len(ops)
            values.update({each: (len(ops), slot) for slot, each in enumerate(defined)})
            ops.append(op)
        op.key += _VALUE.sub(lambda word: "%" if word[0] in values else word[0], rest)

    def locate(_: Listing) -> list[Source | None]:
        known, named = sources(), [at for at, op in enumerate(ops) if op.name]
        found = dict(zip(named, known)) if len(named) == len(known) else {}
        return [found.get(at) for at in range(len(ops))]

    return Listing("jaxpr", lines, ops, locate)


def equations(text: str) -> Iterator[int]:
    """The byte offset of the name of each equation's primitive."""
    offset = 0
    for line in text.splitlines(keepends=True):
        starts = [0, *(found.end() for found in _BEFORE_AN_EQUATION.finditer(line))]
        for start, end in zip(starts, [*starts[1:], len(line)]):
            if head := _EQUATION.search(line, start, end):
                yield offset + len(line[: head.start("name")].encode())
        offset += len(line.encode())


def _one_equation_to_a_line(text: str) -> list[str]:
    """JAX prints a short jaxpr on a single line."""
    lines = []
    for line in text.splitlines():
        first, *rest = _BEFORE_AN_EQUATION.split(line)
        indent = " " * (len(line) - len(line.lstrip()))
        lines += [first, *(f"{indent}    {equation}" for equation in rest)]
        if rest and (end := re.search(r" in \([^()]*\) \}", lines[-1])):
            last = lines.pop()
            lines += [last[: end.start()], f"{indent} {last[end.start() :]}"]
    return lines
