"""Trials of real coding agents under `belay exec`."""
