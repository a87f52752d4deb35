"""Lowerings of the convolution family."""

LOWERINGS = ()
