"""The `ipyhlo` command, with the subcommands `run`, `show` and `compare`. Read `main.py` first.

`run` uses a sidecar process: `launching.py` starts it, `journal.py` sends it each compile, and `keeper.py` stores them.
"""
