"""The TOSA backend: subgraphs lowered to TOSA 1.0, and run on Arm's reference model."""

from edgert.backends.tosa.backend import TosaBackend

__all__ = ["TosaBackend"]
