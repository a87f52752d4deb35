"""Compares edgert with an oracle, layer by layer."""
