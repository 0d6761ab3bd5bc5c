"""Conversion from scikit-learn, and transformers for it."""
