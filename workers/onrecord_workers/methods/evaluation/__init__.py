"""From a plan and its evidence to a packet, with no clock, file or random number (docs/verdicts.md)."""

from onrecord_workers.methods.evaluation.browse import case_table
from onrecord_workers.methods.evaluation.gaps import has_only_gaps
from onrecord_workers.methods.evaluation.literals import admit, compute
from onrecord_workers.methods.evaluation.verdict import evaluate

__all__ = ["admit", "case_table", "compute", "evaluate", "has_only_gaps"]
