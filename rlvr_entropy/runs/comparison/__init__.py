"""Is B better than A? Gather runs, group them into settings, and set each against a baseline."""

from rlvr_entropy.runs.comparison.gathering import Run, gather
from rlvr_entropy.runs.comparison.settings import Setting, group
from rlvr_entropy.runs.comparison.tables import Comparison, Table, compare

__all__ = ["Comparison", "Run", "Setting", "Table", "compare", "gather", "group"]
