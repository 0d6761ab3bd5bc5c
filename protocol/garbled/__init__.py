"""Oblivious transfer and garbled circuits."""
