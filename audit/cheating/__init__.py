"""Clients that cheat, played against a suite's real server code inside this process."""
