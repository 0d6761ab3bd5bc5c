"""Scoring the integer plan, which is what a private query computes."""
