"""A model as integers, its public spec, and its evaluation in the clear."""
