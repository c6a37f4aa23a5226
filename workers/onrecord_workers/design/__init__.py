"""What a design can resolve, worked out before it is run. Uses the standard library alone, to import quickly."""

from onrecord_workers.design.bands import Band, band
from onrecord_workers.design.plans import design_statement, pilot_design
from onrecord_workers.design.runs import Cap, generation_cap, run_order
from onrecord_workers.design.sizes import Design, Size, split_variance

__all__ = [
    "Band",
    "Cap",
    "Design",
    "Size",
    "band",
    "design_statement",
    "generation_cap",
    "pilot_design",
    "run_order",
    "split_variance",
]
