"""The settings of `train` and `evaluate`, named as on the command line, and their defaults."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict, TypeVar

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from ...errors import UsageError
from ...protocol.plan.node import Public
from ...protocol.plan.operations.selections import MAX_NEIGHBOURS
from ...storage import PathLike
from ..data.queries import Levels, Real
from ..faces.faces import Faces, Side, Window
from ..faces.features import FEATURES, Bins, Block, Grid, Order
from .classifiers import NAMES, find_classifier

if TYPE_CHECKING:
    from .fitted import Classifier

T = TypeVar("T")
Positive = Annotated[float, Meta(gt=0, le=1e15)]
Share = Annotated[float, Meta(gt=0, lt=1)]
MAX_FEATURES = 1 << 18
MAX_HIDDEN_UNITS = 4096
LEVELS = {"vectors": 4096, "pixels": 256, "histograms": 32}
THERMOMETER_LEVELS = {"vectors": 128, "pixels": 16, "histograms": 16}
SEPARATORS = {"size": "[xX×]", "range": ":", "target": ","}
"""These options may be text with several parts, such as "90x90"."""
SMALL_FACE, SMALL_BLOCK = (64, 64), 5
"""These are the default size and block of soft-pmh for many small crops."""


class TrainingOptions(TypedDict, total=False):
    """The keyword arguments of `train` and `evaluate`. None asks for the default."""

    features: str | None
    reduce: Literal["flda", "pca", "none"] | None
    classifier: str | None
    k: int | None
    metric: Literal["l1", "l2"] | None
    threshold: float | None
    false_accept: float | None
    unsure: float | None
    top: int | None
    hidden: int | None
    cost: float | None
    components: int | None
    shrinkage: float | Literal["auto"] | None
    scale: float | None
    levels: int | None
    size: int | tuple[int, int] | str | None
    align: Literal["auto", "none"] | None
    grid: int | None
    block: int | None
    order: int | None
    bins: int | None
    window: int | None
    range: tuple[float, float] | str | None
    rescale: bool | None
    target: str | Sequence[str] | None
    class_level: int | None
    contact_sheet: PathLike | None


class Options(Public, frozen=True):
    """The checked options. None means the default, which `with_defaults` fills in where it can."""

    features: str | None = None
    reduce: Literal["flda", "pca", "none"] | None = None
    classifier: str | None = None
    k: Annotated[int, Meta(ge=1)] | None = None
    metric: Literal["l1", "l2"] | None = None
    threshold: Annotated[float, Meta(ge=0, le=1e15)] | None = None
    false_accept: Share | None = None
    unsure: Share | None = None
    top: Annotated[int, Meta(ge=1, le=MAX_NEIGHBOURS)] | None = None
    hidden: Annotated[int, Meta(ge=1, le=MAX_HIDDEN_UNITS)] | None = None
    cost: Positive | None = None
    components: Annotated[int, Meta(ge=1)] | None = None
    shrinkage: Annotated[float, Meta(ge=0, lt=1)] | Literal["auto"] | None = None
    scale: Positive | None = None
    levels: Levels | None = None
    size: tuple[Side, Side] | None = None
    align: Literal["auto", "none"] = "auto"
    grid: Grid | None = None
    block: Block | None = None
    order: Order | None = None
    bins: Bins | None = None
    window: Window = 25
    range: tuple[Real, Real] | None = None
    rescale: bool | None = None
    target: tuple[str, ...] = ()
    class_level: Annotated[int, Meta(ge=1)] | None = None

    def __post_init__(self) -> None:
        for name, choices in ("features", (*FEATURES, "vectors")), ("classifier", NAMES):
            if getattr(self, name) not in (None, *choices):
                raise UsageError(f"bad {name} {getattr(self, name)!r}: choose from {', '.join(choices)}")

    @staticmethod
    def parse(given: dict[str, Any]) -> "Options":
        """Check options, which may be Python values or the command line's text."""
        values = {name: _plain_value(name, value) for name, value in given.items() if value is not None}
        try:
            return msgspec.convert(values, Options, strict=False)
        except msgspec.ValidationError as error:
            if isinstance(error.__cause__, UsageError):
                raise error.__cause__ from None
            problem, _, name = str(error).partition(" - at `$.")
            name = re.split(r"\W", name)[0]
            culprit = f"{name} {given[name]!r}" if name else "option"
            raise UsageError(f"bad {culprit}: {problem}") from None

    @property
    def declaration(self) -> "Classifier":
        """What the chosen classifier declares of itself."""
        assert self.classifier
        return find_classifier(self.classifier)

    @property
    def regression(self) -> bool:
        """Whether the classifier predicts numbers."""
        return self.classifier is not None and self.declaration.target_steps > 0

    @property
    def thermometer(self) -> bool:
        """Whether a query pays a bit for every level of every input."""
        by_classifier = self.classifier is not None and self.declaration.thermometer
        return self.metric == "l1" or (by_classifier and self.reduce == "none")

    @property
    def rejects(self) -> bool:
        """Whether the model answers "unknown" for an input that is far from every example."""
        return self.threshold is not None or self.false_accept is not None

    @property
    def leaves_classifier_open(self) -> bool:
        """Whether these options, as the user gave them, suit the default classifier and a network alike."""
        settings = (self.classifier, self.reduce, self.components, self.shrinkage, self.cost, self.scale)
        return (
            self.features in (None, "soft-pmh", "vectors")
            and all(setting is None for setting in settings)
            and self._default_classifier(labelled=True) == "logistic"
        )

    def with_defaults(self, *, vectors: bool, labelled: bool) -> "Options":
        """Fill in the defaults, for inputs that are vectors or pictures, with class labels or without."""
        features = self.features or ("vectors" if vectors else "soft-pmh")
        classifier = self.classifier or self._default_classifier(labelled=labelled)
        declared = find_classifier(classifier)
        reduce = self.reduce or self._default_reduction(declared.reduce)
        bare_histograms = features not in ("pixels", "vectors") and reduce == "none"
        metric = self.metric or ("l1" if declared.neighbours and bare_histograms else "l2")
        pipeline = replace(self, features=features, classifier=classifier, reduce=reduce, metric=metric)
        self._refuse_conflicts(pipeline)
        if not labelled and not pipeline.regression:
            raise UsageError(f"{classifier} needs class labels, not numeric targets")
        return pipeline._with_default_numbers()

    def _with_default_numbers(self) -> "Options":
        """Fill in the settings that depend on the features, the reduction and the classifier."""
        is_knn, is_pixels = self.declaration.neighbours, self.features == "pixels"
        levels = THERMOMETER_LEVELS if self.thermometer else LEVELS
        # Pixels take the settings of Aina et al.
        shrinkage = 0 if is_pixels else "auto"
        scale = 1000 if is_pixels and is_knn else None
        # A distance is in a table's own units only while its columns keep their sizes.
        rescale = (self.reduce == "flda" or not is_knn) and not self.rejects
        return replace(
            self,
            levels=self.levels or levels.get(str(self.features), levels["histograms"]),
            shrinkage=shrinkage if self.shrinkage is None else self.shrinkage,
            scale=self.scale or scale,
            rescale=rescale if self.rescale is None else self.rescale,
        )

    def _default_classifier(self, *, labelled: bool) -> str:
        if self.k or self.metric or self.rejects:
            return "knn" if labelled else "knn-regression"
        if self.hidden:
            return "mlp"
        return "logistic" if labelled else "hi-svr"

    def _default_reduction(self, usual: str) -> str:
        if self.shrinkage is not None:
            return "flda"
        reduce = "none" if self.metric == "l1" else usual
        return "pca" if self.components and reduce == "none" else reduce

    def _refuse_conflicts(self, pipeline: "Options") -> None:
        """Refuse an option that was given here, and means nothing in the pipeline that was chosen."""
        self._refuse_classifier_conflicts(pipeline)
        if pipeline.metric == "l1" and pipeline.reduce != "none":
            raise UsageError("the L1 metric needs --reduce none")
        if self.components and pipeline.reduce == "none":
            raise UsageError("--components needs --reduce flda or pca")
        if self.shrinkage is not None and pipeline.reduce != "flda":
            raise UsageError("--shrinkage needs --reduce flda")
        if self.range and pipeline.features != "vectors":
            raise UsageError("--range needs --features vectors")
        if self.range and self.range[0] >= self.range[1]:
            raise UsageError("--range is LOW:HIGH, with LOW below HIGH")

    def _refuse_classifier_conflicts(self, pipeline: "Options") -> None:
        classifier, needs_scores = pipeline.classifier, self.unsure or self.top
        if (self.k or self.metric) and not pipeline.declaration.neighbours:
            raise UsageError(f"-k and --metric are for kNN, not {classifier}")
        if self.threshold is not None and classifier != "knn":
            raise UsageError("--threshold needs --classifier knn")
        if self.false_accept and classifier != "knn":
            raise UsageError("--false-accept needs --classifier knn")
        if self.false_accept and self.threshold is not None:
            raise UsageError("give --threshold or --false-accept, not both")
        if self.rejects and self.k not in (None, 1):
            raise UsageError("a distance threshold needs k = 1")
        if needs_scores and not pipeline.declaration.scores_classes:
            scoring = ", ".join(name for name in NAMES if find_classifier(name).scores_classes)
            raise UsageError(f"--unsure and --top are for {scoring}, not {classifier}")
        if self.hidden and classifier != "mlp":
            raise UsageError("--hidden needs --classifier mlp")
        if self.cost and classifier == "mlp":
            raise UsageError("--cost does not apply to mlp")
        if self.scale and (needs_scores or classifier == "mlp"):
            raise UsageError("--scale does not apply to mlp, --unsure or --top")

    def neighbours(self, gallery: int) -> int:
        """Return k for a gallery of this size."""
        usual = 25 if self.regression else 5
        k = self.k or (1 if self.rejects else min(gallery, usual))
        if k > min(gallery, MAX_NEIGHBOURS):
            limit = f"the gallery's size, {gallery}" if k > gallery else f"the limit, {MAX_NEIGHBOURS}"
            raise UsageError(f"k = {k} is above {limit}")
        return k

    def face_settings(self) -> Faces:
        """Return the card's settings for pictures."""
        assert self.features and self.levels
        features = FEATURES[self.features]
        given = {name: value for name in ("grid", "block", "order", "bins") if (value := getattr(self, name))}
        for name in given:
            if not hasattr(features, name):
                raise UsageError(f"--{name} does not apply to --features {self.features}")
        size = self.size or ((90, 90) if self.features == "pixels" else (150, 150))
        align = self.align == "auto"
        faces = Faces(replace(features, **given), size, align, self.levels, self.window, search="quick")
        if faces.length > MAX_FEATURES:
            raise UsageError(f"{faces.length:,} features are over the limit; lower --grid or --order")
        return faces

    def fitted_face_settings(self, pictures: Sequence[Any]) -> Faces:
        """Return the card's settings for a model that is trained on these pictures."""
        faces = self.face_settings().fitted_to(pictures)
        if faces.eye_regressor and self.features == "soft-pmh" and not (self.size or self.block or self.grid):
            # Small crops hold no more detail than this, and are measured several times faster.
            return replace(faces, size=SMALL_FACE, features=replace(faces.features, block=SMALL_BLOCK))
        return faces


def _plain_value(name: str, value: Any) -> Any:
    """Return an option's value without NumPy's types, and with text such as "90x90" split into its parts."""
    value = np.asarray(value).tolist()
    if name in SEPARATORS and isinstance(value, str):
        value = re.split(SEPARATORS[name], value)
    if name == "size" and np.size(value) == 1:  # one number is the side of a square
        side = np.ravel(value).item()
        return [side, side]
    return value


def within_limits(value: T) -> T:
    """Check a struct's bounds now. msgspec would check them only when a client reads it."""
    try:
        return msgspec.convert(msgspec.to_builtins(value), type(value))
    except msgspec.ValidationError as error:
        raise UsageError(f"the model is past a limit: {error}") from None
