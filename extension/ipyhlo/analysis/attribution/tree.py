"""Figures summed along paths, such as those of modules or of calls. A flame graph draws one such tree."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from more_itertools import map_reduce

from ipyhlo.analysis import units
from ipyhlo.analysis.answer import Answer, Table, Telling
from ipyhlo.analysis.attribution.figures import Breakdown, Figure
from ipyhlo.errors import OptionError, did_you_mean
from ipyhlo.ir import scopes
from ipyhlo.ir.model import Source

OWN_OPS = "(its own ops)"
_MOST_ROWS = 12
_LEAST_SHARE = 0.01  # of the whole, for a row
_ALL_BUT = 0.9  # of a node, for a child to stand for it
_UNNAMED_FRAMES = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>")


class _Rest(str):
    """The name of what a node holds besides its children."""


@dataclass(frozen=True, repr=False, eq=False)
class Tree(Answer):
    """What `by(...)` returns: seconds or bytes, summed by module, function, phase or line.

    `tree["blocks/3/attention"]` is a node. A path may leave out its start, if only one node fits.

    `name`: that of the module, function, phase or line. The root's says what is summed.
    `amount`: the seconds or bytes in it, with those of its children.
    `children`: the largest first. They add up to `amount`, since what is in no module has a node too.
    """

    name: str
    amount: float
    children: tuple[Tree, ...]
    _part: Breakdown = field(repr=False)  # its own figures, out of the whole's total
    _paths: tuple[tuple[str, ...], ...] = field(repr=False)  # theirs, from here down
    _way: str = field(repr=False)

    def __getitem__(self, path: str) -> Tree:
        for find in (lambda node: [node], _descendants):
            if len(found := [node for start in find(self) if (node := _at(start, path)) is not None]) == 1:
                return found[0]
        names = units.listed((repr(child.name) for child in self.children), 8) or "nothing"
        fits = f"{len(found)} nodes fit {path!r}, so give more of its path" if found else f"There is no {path!r}"
        raise KeyError(f"{fits}. {self.name} holds {names}.")

    def __iter__(self) -> Iterator[Tree]:
        return iter(self.children)

    def __contains__(self, path: str) -> bool:
        return any(_at(start, path) is not None for start in _descendants(self))

    @cached_property
    def phases(self) -> dict[str, float]:
        """Its amount in each phase, the largest first."""
        sums = map_reduce(self._part.figures, lambda each: each.site.phase, lambda each: each.amount, sum)
        return dict(sorted(sums.items(), key=lambda item: -item[1]))

    def folded(self) -> Tree:
        """The same tree with like layers as one node, such as "12 × Block". That is how it prints."""
        return _grown(self.name, self._part, self._paths, self._way, folds=self._way in ("module", "phase"))

    @cached_property
    def _told(self) -> Telling:
        return Telling(f"{self.name}: {self._part.spell(self.amount)}{where_most(self)}.")

    def _tables(self) -> list[Table]:
        return [table_of(self)]


def figures_of(node: Tree) -> Breakdown:
    return node._part  # noqa: SLF001


def _at(node: Tree, path: str) -> Tree | None:
    for child in node.children:
        if path == child.name:
            return child
        if path.startswith(f"{child.name}/") and (found := _at(child, path[len(child.name) + 1 :])) is not None:
            return found
    return None


def _descendants(node: Tree) -> list[Tree]:
    return [node, *(each for child in node.children for each in _descendants(child))]


def is_rest(node: Tree) -> bool:
    return isinstance(node.name, _Rest)


def by(breakdown: Breakdown, way: str) -> Tree:
    spelt = str(way).strip().lower().removesuffix("s")
    if spelt not in WAYS:
        raise OptionError(f"by() takes one of {', '.join(map(repr, WAYS))}, not {way!r}.{did_you_mean(spelt, WAYS)}")
    unclaimed = breakdown.total - sum(figure.amount for figure in breakdown.figures)
    rest = [Figure(unclaimed, "", scopes.Site(), breakdown.unclaimed)] if unclaimed > breakdown.total * 1e-9 else []
    figures = (*(each for each in breakdown.figures if each.amount), *rest)
    whole = breakdown.of(figures)
    return _grown(breakdown.heading, whole, tuple(map(WAYS[spelt], figures)), spelt, folds=False)


def _functions(figure: Figure) -> tuple[str, ...]:
    return tuple(name for frame in figure.stack if (name := _function(frame)) not in _UNNAMED_FRAMES)


def _function(frame: Source) -> str:
    """Older HLO names only the file."""
    return frame.function.rpartition("<locals>.")[2] or frame.label


def _lines(figure: Figure) -> tuple[str, ...]:
    source = figure.site.source
    return (str(source.line_alone),) if source else ()


WAYS: dict[str, Callable[[Figure], tuple[str, ...]]] = {
    "module": lambda figure: figure.site.scope,
    "function": _functions,
    "phase": lambda figure: (figure.site.phase, *figure.site.scope),
    "line": _lines,
}


def _grown(name: str, part: Breakdown, paths: Sequence[tuple[str, ...]], way: str, folds: bool) -> Tree:
    names = scopes.folded({path[0] for path in paths if path}) if folds else {}
    is_leaf = not any(paths)

    def child_of(at: int) -> str:
        figure, path = part.figures[at], paths[at]
        if path:
            return names.get(path[0], path[0])
        if not figure.instruction:
            return _Rest(figure.what)
        if part.splits_modules and way in ("module", "phase"):
            return _Rest(figure.group)
        return _Rest("" if is_leaf else f"(no {way})" if name is part.heading else OWN_OPS)

    groups = {} if isinstance(name, _Rest) else map_reduce(range(len(paths)), child_of)
    children = [
        _grown(child, part.of(part.figures[at] for at in ats), [paths[at][1:] for at in ats], way, folds)
        for child, ats in groups.items()
        if child
    ]
    children = [] if "" in groups else sorted(children, key=lambda child: -child.amount)
    return Tree(name, sum(each.amount for each in part.figures), tuple(children), part, tuple(paths), way)


def _named_children(node: Tree) -> list[Tree]:
    return [child for child in node.children if not is_rest(child)]


def heaviest(tree: Tree, folds: bool = True) -> list[Tree]:
    """The way down to the innermost node with over half of the whole, or else to the largest one at the top."""
    way = _named_children(tree.folded() if folds else tree)[:1]
    while way and (inner := _named_children(way[-1])):
        if inner[0].amount <= min(tree.amount / 2, _ALL_BUT * way[-1].amount):
            break
        way.append(inner[0])
    return way


def where_most(tree: Tree) -> str:
    """A clause such as ", 58% of it in attention of 12 × Block, mostly backward". Or ""."""
    if not (way := heaviest(tree)) or way[0].amount < tree.amount / 10:
        return ""
    *around, node = way
    family = [each.name for each in around if " × " in each.name][-1:]
    phase, amount = next(iter(node.phases.items()))
    mostly = ""
    if phase not in ("other", way[0].name) and has_phases(tree):
        part = "all" if amount == node.amount else "mostly" if amount >= 2 * node.amount / 3 else ""
        mostly = f", {part or f'{units.share(amount, node.amount)} of that'} {phase}"
    return f", {units.share(node.amount, tree.amount)} of it in {' of '.join([node.name, *family])}{mostly}"


def has_phases(tree: Tree) -> bool:
    return "backward" in tree.phases or "recomputed" in tree.phases


def outline(tree: Tree, most: int = _MOST_ROWS) -> list[tuple[int, str, Tree]]:
    """The largest nodes in the tree's order, each with its depth and label. A node with one child shares its row."""

    def rows(node: Tree) -> Iterator[tuple[str, Tree]]:
        return map(through, node.children if node is tree or _named_children(node) else ())

    shown: set[Tree] = set()
    waiting = [(-node.amount, id(node), node) for _, node in rows(tree)]
    heapq.heapify(waiting)
    while waiting and len(shown) < most:
        _, _, node = heapq.heappop(waiting)
        if node.amount >= _LEAST_SHARE * tree.amount:
            shown.add(node)
            for _, child in rows(node):
                heapq.heappush(waiting, (-child.amount, id(child), child))

    def walk(node: Tree, depth: int) -> Iterator[tuple[int, str, Tree]]:
        for label, child in rows(node):
            if child in shown:
                yield depth, label, child
                yield from walk(child, depth + 1)

    return list(walk(tree, 0))


def chain(node: Tree) -> list[Tree]:
    """A node, and those beneath it that are all but the whole of it."""
    found = [node]
    while (inner := _named_children(found[-1])) and inner[0].amount >= 0.995 * found[-1].amount:
        found.append(inner[0])
    return found


def through(node: Tree) -> tuple[str, Tree]:
    """One label for its chain, and the chain's end."""
    nodes = chain(node)
    names = [each.name for each in nodes]
    return "/".join(names if len(names) <= 3 else ["…", *names[-2:]]), nodes[-1]


def has_like_layers(tree: Tree) -> bool:
    return any(scopes.folded(child.name for child in node.children) for node in _descendants(tree))


def phases_in_words(node: Tree) -> str:
    shares = [(phase, amount) for phase, amount in node.phases.items() if amount >= node.amount / 20]
    if len(shares) == 1:
        return shares[0][0]
    return ", ".join(f"{units.share(amount, node.amount)} {phase}" for phase, amount in shares)


def table_of(tree: Tree) -> Table:
    whole, way = figures_of(tree), tree._way  # noqa: SLF001
    columns: dict[str, Callable[[Tree], str]] = {}
    if has_phases(tree) and way != "phase":
        columns["Phase"] = phases_in_words
    if way != "line":
        columns["Largest line"] = lambda node: next((str(row.source) for row in figures_of(node).lines), "")
    rows = [
        [
            whole.spell(node.amount),
            units.share(node.amount, tree.amount),
            "  " * depth + label,
            *(cell(node) for cell in columns.values()),
        ]
        for depth, label, node in outline(tree.folded())
    ]
    return Table([whole.heading, "Share", way.capitalize(), *columns], rows)


class Attributed(Answer):
    """An answer whose figures lie on ops."""

    @property
    def _breakdown(self) -> Breakdown:
        raise NotImplementedError

    def by(self, way: str) -> Tree:
        """The figures as a tree, by "module", "function", "phase" or "line"."""
        return by(self._breakdown, way)

    @cached_property
    def _modules(self) -> Tree | None:
        return self.by("module") if self._breakdown.has_modules else None

    def _where_most(self) -> str:
        """The clause for the headline: a module if the program has any, or else a line."""
        if self._modules is not None:
            return where_most(self._modules)
        whole = self._breakdown
        if not whole.lines or whole.lines[0].amount < whole.total / 10 or not (source := whole.lines[0].source):
            return ""
        return f", {units.share(whole.lines[0].amount, whole.total)} of it on {units.line(source)}"

    def _tables(self) -> list[Table]:
        return [self._breakdown.table if self._modules is None else table_of(self._modules)]


def breakdown_of(answer: Attributed) -> Breakdown:
    return answer._breakdown  # noqa: SLF001
