"""Lay out a graph in the worker, where it can be stopped. pygraphviz's wheels hold Graphviz, so no `dot` is needed."""

from __future__ import annotations


def svg(dot: str) -> str:
    import pygraphviz

    drawn = pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode()
    return drawn[drawn.index("<svg") :]
