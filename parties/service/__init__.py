"""The long-running server on the network, and the way to it.

`serving.py` starts a server and `dialling.py` connects to one. The server's first process, the supervisor,
accepts each socket and hands it to one of the `workers`. The worker checks the client's `access`, and asks
the supervisor's `accounting` before it admits a connection or begins a query.
"""
