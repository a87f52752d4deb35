"""Lowerings of the addition family."""

LOWERINGS = ()
