"""A fitted model's findings for people and programs: the page, the summary and the closing lines."""

from acclimate.report.page import render_report
from acclimate.report.run import Run
from acclimate.report.summary import summarize, summarize_diagnosis, summarize_handover
from acclimate.report.thumbnails import galleries
from acclimate.report.verdict import closing_lines, handover_lines

__all__ = [
    "Run",
    "closing_lines",
    "galleries",
    "handover_lines",
    "render_report",
    "summarize",
    "summarize_diagnosis",
    "summarize_handover",
]
