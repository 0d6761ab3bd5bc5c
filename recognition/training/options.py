"""The settings of `train` and `evaluate`, named as on the command line, and their defaults."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict, TypeVar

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

T = TypeVar("T")
Positive = Annotated[float, Meta(gt=0, le=1e15)]
Share = Annotated[float, Meta(gt=0, lt=1)]
MAX_FEATURES = 1 << 18
MAX_HIDDEN_UNITS = 4096
SMALL_FACE, SMALL_BLOCK = (64, 64), 5
"""The default size and block of soft-pmh for many small crops."""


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
    """The checked options. None means the default, which `settled` fills in where it can."""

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
        values = {name: np.asarray(v).tolist() for name, v in given.items() if v is not None}
        for name, separator in ("size", "[xX×]"), ("range", ":"), ("target", ","):
            if isinstance(values.get(name), str):
                values[name] = re.split(separator, values[name])
        if re.fullmatch(r"\[?'?\d+'?\]?", str(values.get("size"))):
            values["size"] = np.ravel(values["size"]).tolist() * 2
        try:
            return msgspec.convert(values, Options, strict=False)
        except msgspec.ValidationError as error:
            if isinstance(error.__cause__, UsageError):
                raise error.__cause__ from None
            problem, _, name = str(error).partition(" - at `$.")
            name = re.split(r"\W", name)[0]
            raise UsageError(
                f"bad {name} {given[name]!r}: {problem}" if name else f"bad option: {problem}"
            ) from None

    @property
    def regression(self) -> bool:
        """Whether the classifier predicts numbers."""
        return self.classifier is not None and find_classifier(self.classifier).target_steps > 0

    @property
    def thermometer(self) -> bool:
        """Whether a query pays a bit for every level of every input."""
        by_classifier = self.classifier is not None and find_classifier(self.classifier).thermometer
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
        settled = replace(self, features=features, classifier=classifier, reduce=reduce, metric=metric)

        fine, coarse = {"vectors": (4096, 128), "pixels": (256, 16)}.get(features, (32, 16))
        # Pixels take the settings of Aina et al.
        shrinkage = 0 if features == "pixels" else "auto"
        scale = 1000 if features == "pixels" and declared.neighbours else None
        # A distance is in a table's own units only while its columns keep their sizes.
        rescale = (reduce == "flda" or not declared.neighbours) and not self.rejects
        settled = replace(
            settled,
            levels=self.levels or (coarse if settled.thermometer else fine),
            shrinkage=shrinkage if self.shrinkage is None else self.shrinkage,
            scale=self.scale or scale,
            rescale=rescale if self.rescale is None else self.rescale,
        )
        self._refuse_conflicts(settled)
        if not labelled and not settled.regression:
            raise UsageError(f"{classifier} needs class labels, not numeric targets")
        return settled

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

    def _refuse_conflicts(self, settled: "Options") -> None:
        """Refuse an option that was given here, and means nothing beside the settled ones."""
        classifier, reduce = str(settled.classifier), settled.reduce
        declared, doubts = find_classifier(classifier), self.unsure or self.top
        scoring = ", ".join(name for name in NAMES if find_classifier(name).scores_classes) if doubts else ""
        for conflict, message in (
            (
                (self.k or self.metric) and not declared.neighbours,
                f"-k and --metric are for kNN, not {classifier}",
            ),
            (settled.metric == "l1" and reduce != "none", "the L1 metric needs --reduce none"),
            (self.threshold is not None and classifier != "knn", "--threshold needs --classifier knn"),
            (self.false_accept and classifier != "knn", "--false-accept needs --classifier knn"),
            (
                self.false_accept and self.threshold is not None,
                "give --threshold or --false-accept, not both",
            ),
            (self.rejects and self.k not in (None, 1), "a distance threshold needs k = 1"),
            (
                doubts and not declared.scores_classes,
                f"--unsure and --top are for {scoring}, not {classifier}",
            ),
            (self.hidden and classifier != "mlp", "--hidden needs --classifier mlp"),
            (self.cost and classifier == "mlp", "--cost does not apply to mlp"),
            (
                self.scale and (doubts or classifier == "mlp"),
                "--scale does not apply to mlp, --unsure or --top",
            ),
            (self.components and reduce == "none", "--components needs --reduce flda or pca"),
            (self.shrinkage is not None and reduce != "flda", "--shrinkage needs --reduce flda"),
            (self.range and settled.features != "vectors", "--range needs --features vectors"),
            (self.range and self.range[0] >= self.range[1], "--range is LOW:HIGH, with LOW below HIGH"),
        ):
            if conflict:
                raise UsageError(message)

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
        for name in given.keys() - set(features.__struct_fields__):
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


def within_limits(value: T) -> T:
    """Check a struct's bounds now. msgspec would check them only when a client reads it."""
    try:
        return msgspec.convert(msgspec.to_builtins(value), type(value))
    except msgspec.ValidationError as error:
        raise UsageError(f"the model is past a limit: {error}") from None
