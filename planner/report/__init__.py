"""A plan as people read it: its figures, and one self-contained HTML page."""
