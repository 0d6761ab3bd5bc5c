"""A matrix product under RLWE."""
