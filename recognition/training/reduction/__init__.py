"""Linear projections to a few dimensions: PCA, and Fisher's linear discriminant analysis (FLDA)."""

from .fisher import flda
from .spectrum import Reduction, Spectrum, pca, project

__all__ = ["Reduction", "Spectrum", "flda", "pca", "project"]
