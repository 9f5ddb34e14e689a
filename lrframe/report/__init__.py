"""See what was done: a verdict on a result, and a page that shows it."""

from lrframe.report.page import write_report
from lrframe.verdict import Verdict, assess

__all__ = ["Verdict", "assess", "write_report"]
