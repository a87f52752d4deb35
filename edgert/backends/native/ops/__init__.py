"""How each family of operators becomes calls of C kernels. A module lists its own in `LOWERINGS`."""
