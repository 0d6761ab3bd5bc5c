"""The feature extractors and FLDA as scikit-learn transformers."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ...errors import UsageError
from ..faces.faces import Faces
from ..training.options import Options
from ..training.reduction import Spectrum, flda, project


class FaceFeatures(TransformerMixin, BaseEstimator):
    """This transformer turns pictures (paths, Pillow images or arrays) into unrounded features from 0 to 1.

    The parameters are those of `deadpan train`. There is nothing to fit.
    """

    def __init__(
        self,
        features: str = "soft-pmh",
        *,
        size: tuple[int, int] | None = None,
        align: str = "auto",
        grid: int | None = None,
        block: int | None = None,
        order: int | None = None,
        bins: int | None = None,
    ) -> None:
        self.features, self.size, self.align = features, size, align
        self.grid, self.block, self.order, self.bins = grid, block, order, bins

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        """Check the settings. Nothing is learned from the pictures."""
        self.settings()
        return self

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        """Return a row of features for each picture."""
        settings = self.settings()
        return np.array([settings.features.describe([settings.aligned(picture).pixels]) for picture in X])

    def settings(self) -> Faces:
        """Return the settings with which a client turns a picture into these features."""
        if self.features == "vectors":
            raise UsageError("vectors need no feature extractor")
        return Options.parse(self.get_params()).with_defaults(vectors=False, labelled=True).face_settings()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


class FLDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """This transformer projects rows onto the directions of Fisher's linear discriminant, of unit length.

    With `shrinkage=0`, it runs PCA down to as many directions as rows less classes, and then plain LDA.
    """

    def __init__(self, n_components: int | None = None, *, shrinkage: float | str = "auto") -> None:
        self.n_components, self.shrinkage = n_components, shrinkage

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Find the directions. Rows of one group are held out together while the shrinkage is chosen."""
        rows, labels = map(np.asarray, validate_data(self, X, y, ensure_min_samples=2))  # pyright: ignore[reportArgumentType]
        check_classification_targets(labels)
        options = Options.parse({"components": self.n_components, "shrinkage": self.shrinkage})
        spectrum = Spectrum(rows)
        subjects = None if groups is None else np.asarray(groups)
        reduction = flda(spectrum, labels, subjects, options.shrinkage or 0, options.components)
        self.mean_, self.components_ = spectrum.mean, reduction.directions
        self.shrinkage_ = reduction.shrinkage
        self._n_features_out = len(reduction.directions)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Project the rows onto Fisher's directions."""
        check_is_fitted(self)
        rows = np.asarray(validate_data(self, X, reset=False))  # pyright: ignore[reportArgumentType]
        return project(rows, self.components_, self.mean_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
