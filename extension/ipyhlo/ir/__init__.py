"""IR as data: stored snapshots, one op model for every language, and the diff and graph over that model."""
