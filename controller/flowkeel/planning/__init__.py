"""Chooses, places and routes instances at least cost, after DSFC. docs/placement.md is the manual."""
