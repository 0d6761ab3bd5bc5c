"""The client's limits have moved to `Suite.check_workload`."""

from ..protocol.workload import check_workload, workload

__all__ = ["check_workload", "workload"]
