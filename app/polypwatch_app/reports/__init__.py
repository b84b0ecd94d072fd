"""The record of a procedure, the endoscopist's review of it, and its report.

The names in `__all__` are public, and `docs/reports.md` describes them.
"""

from polypwatch_app.media.overlay import draw_markers
from polypwatch_app.reports.loading import load_report
from polypwatch_app.reports.procedure import Procedure
from polypwatch_app.reports.report import Report
from polypwatch_app.reports.writing import write_report

__all__ = ["Procedure", "Report", "draw_markers", "load_report", "write_report"]
