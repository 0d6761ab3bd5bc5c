"""A model as a graph of integer operations, with its public spec and its evaluation in the clear.

`tracing.py` runs a NumPy function on a `Value`, which records each of the `operations/` that it meets.
`folding.py` rewrites that graph into a cheaper one, and `plan.py` splits it into a `Spec` and the secrets.
"""
