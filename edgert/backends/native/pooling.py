"""Lowerings of the pooling family."""

LOWERINGS = ()
