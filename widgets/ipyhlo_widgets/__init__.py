"""The explorer: its widget, its offline report, and the static view that stands in for it."""
