"""Reading pictures, videos, tables and whole data sets, and rounding vectors for a model."""
