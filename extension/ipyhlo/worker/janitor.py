"""Kill the workers and remove the scratch folder once the kernel is gone, however it went.

A worker cannot do this itself: a pass may hold the interpreter's lock for ever. The kernel writes `+PID` and `-PID`
lines to our standard input, which closes when the kernel ends. This script imports nothing of ipyhlo.
"""

import contextlib
import os
import shutil
import signal
import sys
import time


def main(scratch: str) -> None:
    workers = set()
    for line in sys.stdin:
        if line[0] == "+":
            workers.add(int(line[1:]))
        else:
            workers.discard(int(line[1:]))
    for pid in workers:
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    for _ in range(5):  # a dying worker may still add a file
        shutil.rmtree(scratch, ignore_errors=True)
        time.sleep(0.02 if workers else 0)


if __name__ == "__main__":
    main(sys.argv[1])
