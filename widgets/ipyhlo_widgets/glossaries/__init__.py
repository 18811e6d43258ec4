"""One sentence for each common pass and op, which the explorer shows beside its name."""
