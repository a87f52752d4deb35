"""Draws a plan as one self-contained HTML page."""

from planner.report.page import render_report

__all__ = ["render_report"]
