"""Measures edgert and the peers, each in a fresh process."""
