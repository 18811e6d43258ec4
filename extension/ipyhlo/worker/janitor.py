"""A watchdog process, which kills the workers and removes the scratch folder however the kernel ends.

A worker cannot do this itself: a pass may hold the interpreter's lock for ever. The kernel writes `+PID` and `-PID`
lines to our standard input, which closes when the kernel ends, unless native code has forked it. So we also watch for
being orphaned. This script imports nothing of ipyhlo.
"""

import contextlib
import os
import shutil
import signal
import sys
import threading
import time


def listen(workers: set[int]) -> None:
    for line in sys.stdin:
        if line[0] == "+":
            workers.add(int(line[1:]))
        else:
            workers.discard(int(line[1:]))


def main(scratch: str, kernel: int) -> None:
    workers: set[int] = set()
    listener = threading.Thread(target=listen, args=(workers,), daemon=True)
    listener.start()
    while listener.is_alive() and os.getppid() == kernel:
        listener.join(1)
    listener.join(0.2)
    for pid in list(workers):
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    for _ in range(5):  # a dying worker may still add a file
        shutil.rmtree(scratch, ignore_errors=True)
        time.sleep(0.02 if workers else 0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
    os._exit(0)  # the listener may still hold standard input
