"""The worker's loop: read a pickled call from standard input, and write its result to standard output."""

from __future__ import annotations

import importlib
import os
import pickle
import signal
import sys
import traceback

END_OF_CALL = "\x1eipyhlo: end of call"  # tells the kernel that it has read all that a call wrote to stderr
PRINTED = "\x1eipyhlo: printed "


def is_worker() -> bool:
    """With isolate=false, the same functions run in the kernel."""
    return getattr(getattr(sys.modules.get("__main__"), "__spec__", None), "name", "") == "ipyhlo.worker.main"


def main(preloaded: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    from ipyhlo import activity
    from ipyhlo.errors import CompileError

    def send(kind: str, value: object) -> None:
        replies.write(pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL))
        replies.flush()

    for module in preloaded:
        importlib.import_module(module).warm_up()
    send("ready", None)
    while requests.peek(1):
        # The worker shares the kernel's process group, so an interrupt of the kernel stops a busy worker.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            function, arguments = pickle.load(requests)
            with activity.watching(activity.Watcher(lambda message: send("progress", message))):
                reply = ("result", function(*arguments))
        except Exception as error:
            expected = isinstance(error, CompileError | RuntimeError | ValueError)
            reply = ("error", str(error) if expected else "".join(traceback.format_exception(error)))
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.stderr.flush()
        os.write(2, f"\n{END_OF_CALL}\n".encode())
        send(*reply)
        del reply


if __name__ == "__main__":
    main(sys.argv[1:])
