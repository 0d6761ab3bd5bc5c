"""Any roles, one process each, on one machine or many; and sweeps over their costs."""
