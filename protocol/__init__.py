"""The protocols, as state machines with no I/O. These are the parts that users build their own from."""

from . import camera
from .core.machine import Machine
from .core.messages import Message
from .core.party import Party, Role, Steps
from .core.session import Part, Session
from .crypto.paillier import PaillierBytes
from .garbled.garbled_engine import GarbledEngine
from .garbled.ot_engine import OtEngine
from .lattice.lattice_engine import LatticeEngine
from .lattice.layout import ProductShape
from .lattice.product import RlweProduct
from .paillier.blinding import Blinding
from .paillier.comparison import Comparison
from .paillier.dgk_engine import DgkEngine
from .paillier.key_exchange import PaillierKeys
from .paillier.multiplication import Multiplication
from .paillier.paillier_engine import PaillierEngine
from .paillier.projection import PackedProjection, Projection, UnpackedProjection
from .paillier.squared_norm import SquaredNorm
from .plan.maps import Additive, Affine, Euclidean, Manhattan, Pairwise, Table, Values, Vote, WeightedMean
from .plan.plan import Plan
from .plan.spec import Spec
from .selection.argmin import argmin
from .selection.clear_engine import ClearEngine
from .selection.engine import Numbers, SelectionEngine
from .selection.top_k import top_k
from .selection.vote import majority
from .selection.workspace import AffineEngine
from .sharing.additive import AdditiveSharing
from .sharing.shamir import ShamirSharing

__all__ = [
    "Additive",
    "AdditiveSharing",
    "Affine",
    "AffineEngine",
    "Blinding",
    "ClearEngine",
    "Comparison",
    "DgkEngine",
    "Euclidean",
    "GarbledEngine",
    "LatticeEngine",
    "Machine",
    "Manhattan",
    "Message",
    "Multiplication",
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
    "ProductShape",
    "Projection",
    "RlweProduct",
    "Role",
    "SelectionEngine",
    "Session",
    "ShamirSharing",
    "Spec",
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
