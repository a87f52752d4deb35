"""The reference kernels' arithmetic and tables, written once for all backends."""
