"""An island parser, which finds the programs in a text: its modules, and the functions that can stand for a main.

It only counts brackets, and leaves the real parsing to the compilers. Every line keeps its number.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ipyhlo.ir.traversal import breadth_first

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_NOT_CODE = re.compile(rf"{_STRING}|//.*|/\*.*?(?:\*/|$)")
_COMMENT = re.compile(rf"({_STRING})|//.*")
_NAME = rf"(?:{_STRING}|[\w$.-]++)"
_REFERENCE = re.compile(rf"@({_NAME})|([#!][\w$.-]++)")
_FENCE = re.compile(r"\s*+(```|~~~)")
_SEPARATOR = re.compile(r"\s*+// ?-----")
_DUMP_TITLE = re.compile(r"IR Dump (Before|After) ([\w:-]+)(?:[^(\n]{0,60}\(([\w-]+)\))?")
_CONTINUES = re.compile(r"[{(,:<]|->|(?:attributes|tensor|loc)\b|\w++=[^= ]")
_END_OF_A_STRING = re.compile(r"""^(\s*+\}|#loc.*\)) *(?:\"\"\"|'''|(?<=\})\)\w*").*""")
_INSTRUCTION = re.compile(r"\s*+(?:ROOT +)?%?[\w.-]++ *= *(?:\(|\w++\[)")

Kind = Literal[
    "header",
    "table",
    "computation",
    "instruction",
    "module",
    "function",
    "alias",
    "op",
    "value",
    "resources",
    "prose",
    "end",
]
_STARTS: tuple[tuple[Kind, re.Pattern[str]], ...] = tuple(
    (kind, re.compile(pattern))  # type: ignore[misc]
    for kind, pattern in (
        ("header", r"HloModule(?: +%?([\w.:-]++))? *(?:$|[,/]|ENTRY )"),
        ("table", r'(?:FileNames|FunctionNames|FileLocations|StackFrames) *$|\d++ (?:"|\{file_)'),
        ("computation", r"ENTRY +%?([\w.-]++) *(?:[({]|$)"),
        ("module", rf'(?:builtin\.)?module(?: +@({_NAME}))? *(?:\{{|attributes\b)|"(?:builtin\.)?module"\('),
        ("function", rf'(?:func\.|builtin\.)?func +(?:\w++ +)?@({_NAME})|"func\.func"\((?:.*?sym_name = ({_NAME}))?'),
        ("alias", r"([#!][\w$.-]++) *="),
        ("resources", r"\{-#"),
        ("op", rf'[a-z_]\w*+\.[\w.]++ (?:\w++ |"\w++" )*+@({_NAME})|"\w++\.[\w.]++"\('),
        ("instruction", r"(?:ROOT +)?%?[\w.-]++ = (?:\(.*?\)|\w++\[\S*+) [a-z][\w-]*+\("),
        ("value", r"%[^=\s]++(?:, %\S++)*+ = "),
    )
)
_BLOCK = re.compile(r"%?([\w.-]++) *(?:\(.*|\{(.*))$")
_HLO: tuple[Kind, ...] = ("header", "table", "computation", "instruction")
_BARE: tuple[Kind, ...] = ("instruction", "value")
_Spans = tuple[tuple[int, int], ...]  # of lines


@dataclass(eq=False)
class _Item:
    """A top-level construct, or a line of prose."""

    kind: Kind
    name: str
    start: int
    end: int  # past its last line
    is_entry: bool = False


@dataclass(frozen=True)
class Piece:
    """A module, or one function of it with all that it needs."""

    name: str
    is_hlo: bool
    spans: _Spans
    function: str = ""  # the one to compile, if that is not main
    others: Callable[[], _Spans] | None = None  # the lines of the functions that it does not need
    lacks_entry: bool = False
    is_bare: bool = False  # it is only some ops, in no function or computation

    def text(self, lines: Sequence[str], alone: bool = True) -> str:
        kept = [""] * max(end for _, end in self.spans)
        for start, end in self.spans:
            kept[start:end] = lines[start:end]
        for start, end in self.others() if alone and self.others else ():
            kept[start:end] = [""] * (end - start)
        if self.is_bare and self.is_hlo:
            kept[self.spans[0][0]] = f"ENTRY main {{ {kept[self.spans[0][0]]}"
            kept.append("}")
        return "\n".join(kept) + "\n"


@dataclass
class _Module:
    title: str
    items: list[_Item] = field(default_factory=list)
    names: set[tuple[Kind, str]] = field(default_factory=set)
    kinds: set[Kind] = field(default_factory=set)
    has_entry: bool = False
    awaited: set[str] | None = None  # the locations that its module uses and has not yet defined, if that matters

    def add(self, item: _Item) -> None:
        self.items.append(item)
        self.names.add((item.kind, item.name))
        self.kinds.add(item.kind)
        self.has_entry |= item.is_entry

    def takes(self, item: _Item, is_after_prose: bool) -> bool:
        if not self.items:
            return True
        if (item.kind in _HLO) != (self.items[0].kind in _HLO) or item.kind == "header":
            return False
        if (item.kind in _BARE) != (self.items[0].kind in _BARE) and (is_after_prose or item.kind in _HLO):
            return False
        if item.kind in ("module", "function", "op", "value") and "module" in self.kinds:
            return False
        if item.kind == "module":
            return self.kinds <= {"alias"}
        repeats = bool(item.name) and (item.kind, item.name) in self.names
        if item.kind == "alias" and self.awaited is not None:
            return bool(self.awaited)
        if item.kind == "alias":
            return not (repeats and self.kinds != {"alias"})
        return not (is_after_prose and (repeats or self.has_entry))


class Found:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        runs = re.findall(r"^// ?RUN:.*", text, re.MULTILINE)
        self._splits = not runs or any("split-input-file" in line for line in runs)  # as lit would
        items = list(self._items(0, len(self.lines)))
        self.prose = [(item.start, item.end) for item in items if item.kind == "prose"]
        self.pieces = [piece for module, aliases in self._modules(items) for piece in self._pieces(module, aliases)]
        if not all(piece.is_bare for piece in self.pieces):  # then those are quotations
            quoted = [span for piece in self.pieces if piece.is_bare for span in piece.spans]
            self.prose = sorted(self.prose + quoted)
            self.pieces = [piece for piece in self.pieces if not piece.is_bare]

    def _items(self, first: int, last: int) -> Iterator[_Item]:
        """What stands outside all brackets."""
        item, depth, is_open, in_comment = None, 0, False, False
        for at in range(first, last):
            line = self.lines[at]
            body = line.strip()
            if in_comment or (body.startswith("/*") and "*/" not in body):
                in_comment = "*/" not in body
                if not depth:
                    self.lines[at] = ""
                continue
            if _FENCE.match(line) or (self._splits and not depth and _SEPARATOR.match(line)):
                item, depth, is_open = None, 0, False
                title = _DUMP_TITLE.search(line)
                yield _Item("end", f"{title[1].lower()}_{title[3] or title[2]}" if title else "", at, at + 1)
                continue
            if not body or body.startswith("//"):
                continue
            if not depth and not (item and (is_open or _CONTINUES.match(body)) and not body.startswith("{-#")):
                item = self._start(body, at)
                yield item or _Item("prose", "", at, at + 1)
                if not item:
                    continue
            assert item
            if (depth == 1 and body[0] == "}") or (item.kind == "alias" and body.endswith(('"""', "'''"))):
                self.lines[at] = line = _END_OF_A_STRING.sub(r"\1", line)
            code = _NOT_CODE.sub("s", line) if '"' in line or "/" in line else line
            depth = max(0, depth + sum(map(code.count, "{([")) - sum(map(code.count, "})]")))
            item.end, is_open = at + 1, code.rstrip().endswith((",", "=", "->", "<", ":"))

    def _start(self, body: str, at: int) -> _Item | None:
        for kind, pattern in _STARTS:
            if found := pattern.match(body):
                name = next(filter(None, found.groups()), "").strip('"')
                return _Item(kind, name, at, at + 1, is_entry=kind == "computation")
        if block := _BLOCK.match(body):
            following = (line for line in (block[2] or "", *self.lines[at + 1 : at + 12]) if _code(line).strip())
            is_braced = block[2] is not None or "{" in body or body.endswith((",", "("))
            if is_braced and any(_INSTRUCTION.match(line) for line in following):
                return _Item("computation", block[1], at, at + 1)
        return None

    def _modules(self, items: list[_Item]) -> Iterator[tuple[_Module, dict[str, _Item]]]:
        """Each with the aliases that were defined up to its end."""
        module, aliases, is_after_prose = _Module(""), dict[str, _Item](), False
        has_several = sum(item.kind == "module" for item in items) > 1
        last = _Item("end", "", 0, 0)
        for item in [*items, last]:
            if item.kind == "prose":
                is_after_prose = True
                continue
            if item.kind == "end" or not module.takes(item, is_after_prose):
                is_a_last_header = "header" in module.kinds and item is last  # kept, so that XLA says what it lacks
                if is_a_last_header or module.kinds - {"alias", "resources", "table", "header"}:
                    yield module, aliases
                module = _Module(item.name if item.kind == "end" else "")
            if item.kind != "end":
                module.add(item)
                if item.kind == "alias":
                    aliases[item.name] = item
                if has_several and (item.kind == "module" or module.awaited):
                    used = {name for name in self._references([item]) if name.startswith("#loc")}
                    used.update(module.awaited or ())
                    module.awaited = {name for name in used if ("alias", name) not in module.names}
            is_after_prose = False

    def _pieces(self, module: _Module, aliases: dict[str, _Item]) -> Iterator[Piece]:
        items = module.items
        own = next((item.name for item in items if item.kind in ("header", "module")), "")
        if module.kinds <= set(_BARE):
            yield Piece("main", items[0].kind in _HLO, _spans(items), is_bare=True)
            return
        if items[0].kind in _HLO:
            entry = next((item.name for item in items if item.is_entry), items[-1].name)
            yield Piece(own or entry, True, _spans(items), lacks_entry=not module.has_entry)
            return
        if len(aliases) > sum(item.kind == "alias" for item in items):
            items = self._needed(items, aliases)
        outer = next((item for item in items if item.kind == "module"), None)
        inside = list(self._items(outer.start + 1, outer.end - 1)) if outer else items
        functions = {item.name: item for item in inside if item.kind == "function" and item.name}
        entries = self._entries(functions, inside) if len(functions) > 1 else list(functions)
        if len(entries) < 2:
            name = "" if entries in ([], ["main"]) else entries[0]
            yield Piece(module.title or own or name or "main", False, _spans(items), name)
            return
        uses = {name: self._references([item]) for name, item in functions.items()}
        shared = self._references(item for item in inside if item.kind != "function")
        spans = _spans(items)

        def others(name: str) -> _Spans:
            needed = set(breadth_first({name, *shared}, lambda symbol: uses.get(symbol, ())))
            return _spans(item for other, item in functions.items() if other not in needed)

        for name in entries:
            yield Piece(name, False, spans, "" if name == "main" else name, functools.partial(others, name))

    def _entries(self, functions: dict[str, _Item], inside: list[_Item]) -> list[str]:
        """main, and the public functions with a body that nothing else refers to."""
        heads = {name: _code(self.lines[item.start]) for name, item in functions.items()}
        defined = [name for name, item in functions.items() if item.end > item.start + 1 or "return" in heads[name]]
        public = [name for name in defined if not re.search(r'func +private|visibility = "private', heads[name])]
        if "main" in functions and set(public) <= {"main"}:
            return ["main"]
        callers = Counter(name for item in inside for name in self._references([item]) - {item.name})
        roots = [name for name in public or defined if not callers[name] and name != "main"]
        if "main" in functions:
            return ["main", *roots]
        return roots or (public or defined)[:1]

    def _references(self, items: Iterable[_Item]) -> set[str]:
        lines = (line for item in items for line in self.lines[item.start : item.end])
        return {(symbol.strip('"') or alias) for line in lines for symbol, alias in _REFERENCE.findall(_code(line))}

    def _needed(self, items: list[_Item], aliases: dict[str, _Item]) -> list[_Item]:
        """With the aliases that it shares with an earlier module."""

        def used_by(item: _Item) -> list[_Item]:
            return [aliases[name] for name in self._references([item]) if name in aliases]

        return sorted(breadth_first(items, used_by), key=lambda item: item.start)


def _code(line: str) -> str:
    return _COMMENT.sub(r"\1", line) if "//" in line else line


def _spans(items: Iterable[_Item]) -> _Spans:
    return tuple((item.start, item.end) for item in items)
