"""The former name of `RandomnessPool`."""

from .randomness_pool import RandomnessPool

Stock = RandomnessPool
