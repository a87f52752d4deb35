"""Chooses the operators' order, the chains that stream together, and their steps."""
