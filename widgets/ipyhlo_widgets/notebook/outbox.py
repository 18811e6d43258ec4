"""Get replies to the page, also on a host that holds back what a background thread sends.

Colab delivers such a message only when the next cell runs (googlecolab/colabtools#3373). What a message's own handler
sends does arrive. So a question's latest reply is kept until the page has it, and the page polls while it waits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ipyhlo_widgets import protocol

Send = Callable[[protocol.Reply, list[bytes]], None]


class Outbox:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._kept: dict[str, tuple[protocol.News, list[bytes]]] = {}
        self._is_held_back = False

    def post(self, news: protocol.News, *buffers: bytes) -> None:
        """It is sent before it is kept. So where sending works, no poll can bring it first."""
        if not self._is_held_back:
            self._send(news, list(buffers))
        self._kept[news.id] = news, list(buffers)

    def forget(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            self._kept.pop(id_, None)

    def answer(self, poll: protocol.Poll) -> None:
        self._is_held_back |= poll.is_held_back
        kept = [self._kept[id_] for id_ in poll.waiting if id_ in self._kept]
        buffers = [buffer for _, each in kept for buffer in each]
        self._send(protocol.Polled(poll.id, [news for news, _ in kept]), buffers)
