"""Which nodes of a step's dataflow to show, as Graphviz source."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from dataclasses import dataclass

import graphviz
from more_itertools import map_reduce

from ipyhlo.ir.diff.alignment import Alignment
from ipyhlo.ir.graph.nodes import Dataflow, Node, drop_plumbing

MOST_NODES = 300  # layout time grows faster than the square of the size
_NEIGHBOURHOOD = 60
_SEEDS = 30
_WHOLE_UP_TO, _OPEN_UP_TO = 12, 40
_FEW_CLUSTERS = 2
_MARKS = {"added": "+ ", "removed": "− ", "modified": "~ ", "moved": "→ ", "same": ""}


@dataclass(frozen=True)
class Graph:
    dot: str
    note: str
    interest: str  # the node to show first


def build(alignment: Alignment, focus: str = "", opened: str = "auto", flipped: Iterable[str] = ()) -> Graph:
    """`focus` is a node's id. Clusters are `opened` (auto, all or none), except for those `flipped`."""
    flow = Dataflow(alignment, focus)
    nodes, start = flow.nodes, flow.start
    left_out = 0 if opened == "all" or len(nodes) <= _WHOLE_UP_TO else drop_plumbing(nodes, start)
    holders = {node.inside for node in nodes.values() if node.inside}

    def ancestors(name: str) -> list[str]:
        inside = nodes[name].inside
        return [*ancestors(inside), inside] if inside else []

    changed = [name for name, node in nodes.items() if node.change != "same"]
    if opened == "auto" and len(nodes) > _OPEN_UP_TO:  # open only the point of interest, and what hides changes
        hidden = [name for name in changed[:_SEEDS] if nodes[nodes[name].inside or name].change == "same"]
        is_open = {holder for name in (start, *hidden) for holder in ancestors(name)}
        is_open |= holders if len(holders) <= _FEW_CLUSTERS else holders & {start}
    else:
        is_open = set() if opened == "none" else set(holders)
    is_open ^= set(flipped) & holders

    def shown_as(name: str) -> str:
        return next((holder for holder in ancestors(name) if holder not in is_open), name)

    standing_for = {name: shown_as(name) for name in nodes}
    edges = set()
    for name, node in nodes.items():
        for source in nodes.keys() & node.inputs:
            a, b = standing_for[source], standing_for[name]
            if a != b and not (a in is_open and a in ancestors(b)):
                edges.add((a, b))
    visible = [name for name in nodes if standing_for[name] == name]
    notes = []
    if len(visible) > MOST_NODES or not flow.is_whole:
        around = "the selection" if flow.is_focused else "the change" if changed else "the result"
        near = _neighbourhood(standing_for[start], edges)
        near.update([name for name in visible if nodes[name].inside in near][: MOST_NODES // 2])
        kept = near | {holder for name in near for holder in ancestors(name)}
        visible = [name for name in visible if name in kept]
        notes.append(f"Showing the neighbourhood of {around}: {len(visible)} of {len(alignment.after.ops):,} ops.")
    if left_out:
        notes.append("Unchanged constants and tuple elements are left out.")
    return Graph(dot(nodes, visible, edges, is_open, holders), " ".join(notes), standing_for.get(start, ""))


def _neighbourhood(start: str, edges: set[tuple[str, str]]) -> set[str]:
    neighbours = collections.defaultdict(list)
    for a, b in sorted(edges):
        neighbours[a].append(b)
        neighbours[b].append(a)
    waiting = collections.deque([start])
    near = {start}
    while waiting and len(near) < _NEIGHBOURHOOD:
        fresh = [name for name in neighbours[waiting.popleft()] if name not in near][:12]
        near.update(fresh)
        waiting += fresh
    return near


def dot(
    nodes: dict[str, Node],
    visible: list[str],
    edges: set[tuple[str, str]],
    is_open: set[str],
    holders: set[str],
    direction: str = "TB",
) -> str:
    def text(label: str) -> str:
        """Graphviz gives a meaning to backslashes, entities and angle brackets."""
        return graphviz.escape(label.replace("&", "&amp;"))

    members = map_reduce(visible, lambda name: name if name in is_open else nodes[name].inside)

    def fill(graph: graphviz.Digraph, holder: str | None) -> None:
        for name in members.get(holder, ()):
            node = nodes[name]
            if name == holder and (node.is_module or (node.kind == "func.func" and node.change == "same")):
                continue  # the cluster's name says it all
            label = node.title if name in holders else node.label
            classes = node.change
            if name in holders and name not in is_open:
                label, classes = f"{label} ▸", f"{classes} closed"
            graph.node(name, text(_MARKS[node.change] + label), id=name, _attributes={"class": classes})
        for name in visible:
            if name in is_open and nodes[name].inside == holder:
                with graph.subgraph(name=f"cluster_{name}") as cluster:
                    cluster.attr(label=text("▾ " + nodes[name].title), id=f"c{name}", labeljust="l")
                    fill(cluster, name)

    font = {"fontname": "Courier", "fontsize": "11"}
    root = graphviz.Digraph(
        graph_attr={
            "bgcolor": "transparent",
            "rankdir": direction,
            "ranksep": "0.14",
            "nodesep": "0.12",
            "nslimit": "4",
            "mclimit": "0.5",
            **font,
        },
        node_attr={"shape": "box", "style": "filled,rounded", "height": "0.2", "margin": "0.06,0.02", **font},
        edge_attr={"arrowsize": "0.4"},
    )
    fill(root, None)
    present = set(visible)
    for a, b in sorted(edges):
        if a in present and b in present:
            root.edge(a, b, style="dashed" if "removed" in (nodes[a].change, nodes[b].change) else "solid")
    return root.source
