"""Lowerings of the softmax family."""

LOWERINGS = ()
