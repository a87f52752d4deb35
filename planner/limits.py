"""The sizes past which a model is refused; docs/limits.md lists them for users."""

FILE_BYTES = 2**31 - 1
OPERATORS = 100_000  # over all subgraphs
TENSORS = 400_000  # over all subgraphs
SUBGRAPHS = 4_096
RANK = 8
TENSOR_BYTES = 2**30
NESTING = 16
THREADS = 256
