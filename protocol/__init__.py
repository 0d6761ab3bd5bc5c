"""The protocols, as state machines with no I/O. These are the parts that users build their own from."""

from . import camera
from .core.machine import Machine
from .core.messages import Message
from .core.party import Party, Steps
from .core.session import Part, Session
from .crypto.paillier import PaillierBytes
from .garbled.garbled_engine import GarbledEngine
from .garbled.ot_engine import OtEngine
from .paillier.blinding import Blinding
from .paillier.comparison import Comparison
from .paillier.dgk_engine import DgkEngine
from .paillier.key_exchange import PaillierKeys
from .paillier.paillier_engine import PaillierEngine
from .paillier.projection import PackedProjection, Projection, UnpackedProjection
from .paillier.squared_norm import SquaredNorm
from .plan.maps import Additive, Affine, Euclidean, Manhattan
from .plan.plan import Plan, Table
from .plan.spec import Pairwise, Values, Vote, WeightedMean
from .selection.argmin import argmin
from .selection.clear_engine import ClearEngine
from .selection.engine import AffineEngine, Numbers, SelectionEngine
from .selection.top_k import top_k
from .selection.vote import majority

__all__ = [
    "Additive",
    "Affine",
    "AffineEngine",
    "Blinding",
    "ClearEngine",
    "Comparison",
    "DgkEngine",
    "Euclidean",
    "GarbledEngine",
    "Machine",
    "Manhattan",
    "Message",
    "Numbers",
    "OtEngine",
    "PackedProjection",
    "PaillierBytes",
    "PaillierEngine",
    "PaillierKeys",
    "Pairwise",
    "Part",
    "Party",
    "Plan",
    "Projection",
    "SelectionEngine",
    "Session",
    "SquaredNorm",
    "Steps",
    "Table",
    "UnpackedProjection",
    "Values",
    "Vote",
    "WeightedMean",
    "argmin",
    "camera",
    "majority",
    "top_k",
]
