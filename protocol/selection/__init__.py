"""The interface of an engine, and the selections written once over it."""
