"""Lowerings of the tables family."""

LOWERINGS = ()
