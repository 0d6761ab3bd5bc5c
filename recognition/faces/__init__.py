"""Finding, aligning and measuring a face."""
