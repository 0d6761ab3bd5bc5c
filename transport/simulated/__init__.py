"""A network on a virtual clock. Nothing sleeps.

Each party has its own clock, which moves on by the time that its work really takes. A frame is stamped
with when it would arrive, and its reader's clock jumps there. One party works at a time, so each is
measured as if it had this machine to itself.
"""

from .network import SimulatedNetwork

__all__ = ["SimulatedNetwork"]
