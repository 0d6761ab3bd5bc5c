"""The client: its calls, its connection, its encoding of inputs, and its results."""

from .blocking import BlockingClient
from .client import Client
from .result import Result

__all__ = ["BlockingClient", "Client", "Result"]
