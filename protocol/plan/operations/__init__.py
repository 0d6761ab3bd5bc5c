"""Every operation of a plan. Each file has their rules, and the NumPy functions that record them."""

from . import arithmetic, indexing, layout, logic, maps, selections

__all__ = ["arithmetic", "indexing", "layout", "logic", "maps", "selections"]
