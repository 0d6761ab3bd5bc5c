"""How a model of faces turns a picture into its integer vector."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, structs
from numpy.typing import ArrayLike

from ...errors import NoFaceError, UsageError
from ...protocol.plan.node import Public
from ..data.frames import has_frames
from ..data.images import read_image
from ..data.queries import Box, Encoded, Levels, narrow
from ..data.sources import is_path, is_pipe, name_of, read_pipe
from .alignment import align, align_found, align_pupils, resize
from .crops import Crops, describe_crops
from .eye_regression import EyeRegressor, fit_eye_regressor
from .features import Features

if TYPE_CHECKING:  # these load OpenCV, which a server never needs
    from .detector import Detection, Tracker

Side = Annotated[int, Meta(ge=2, le=512)]
Window = Annotated[int, Meta(ge=1, le=10_000)]
SMALL_CROP = 64
"""A crop whose sides are at most this has too few pixels to repay more than a brief search."""
MANY_CROPS = 1500
"""From this many small crops on, a regression places their eyes better than the detector does."""
USUAL_EYES = "no face was found, so the eyes are put where the training pictures usually have them"
NO_EYE = "no eye was seen, so their places are guessed"
ONE_EYE = "one eye was not seen, so its place is guessed"


class Aligned(NamedTuple):
    """A face as the features see it, a note on any doubt about it, and its box if the detector found it."""

    pixels: np.ndarray
    note: str = ""
    box: Box | None = None


class Faces(Public, frozen=True, tag="faces"):
    """The settings that turn a picture into a vector.

    `window` is the number of video frames in one vector. The `quick` search of a photograph begins with a
    coarse pass; release 1.0.0's models have the `thorough` one. `crops` describes the training pictures if
    they were tight crops, and `eye_regressor` corrects the eyes' places if they were also many and small.
    """

    features: Features
    size: tuple[Side, Side]
    align: bool
    levels: Levels
    window: Window
    search: Literal["thorough", "quick"] = "thorough"
    crops: Crops | None = None
    eye_regressor: EyeRegressor | None = None

    def fitted_to(self, pictures: Sequence[Any]) -> "Faces":
        """Return these settings with `crops`, and perhaps `eye_regressor`, set for some training pictures."""
        crops = describe_crops(pictures) if self.align else None
        regressor = None
        if crops and crops.widest <= SMALL_CROP and len(pictures) >= MANY_CROPS:
            regressor = fit_eye_regressor(pictures, crops)
        return structs.replace(self, crops=crops, eye_regressor=regressor)

    @property
    def length(self) -> int:
        """The number of values in a vector."""
        return self.features.length(self.size)

    def aligned(
        self,
        source: Any,
        eyes: ArrayLike | None = None,
        *,
        tracker: "Tracker | None" = None,
        with_note: bool = True,
    ) -> Aligned:
        """Return the largest face in a picture. Given `eyes` override the detector.

        Without `with_note`, a search that could change only the note and the box is skipped.
        """
        image = read_image(source)
        try:
            if eyes is not None:
                return Aligned(align(image, self.size, eyes))
            if not self.align:
                return Aligned(resize(image, self.size))
            if self.crops and max(image.shape) <= SMALL_CROP and self.crops.resembles(image):
                return self._align_small_crop(image, self.crops.pupils(image), with_note)
            return self._align_largest(image, tracker)
        except UsageError as error:
            raise _with_path(error, source) from None

    def vector(self, faces: Iterable[np.ndarray]) -> np.ndarray:
        """Return the vector of one face, or of the frames of a window together."""
        return self.rounded(self.features.describe(faces))

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """Return features between 0 and 1 as the model's integers."""
        return narrow(values * (self.levels - 1))

    def encode(self, source: Any, eyes: ArrayLike | None = None) -> Encoded:
        """Encode the largest face in a picture."""
        return self._encoded(self.aligned(_single_picture(source), eyes))

    def encode_all(self, source: Any) -> list[Encoded]:
        """Encode every face in a picture, largest first. A picture with none raises NoFaceError."""
        from .detector import every_face

        if not self.align:
            raise UsageError("the model was trained with --align none, so it does not look for faces")
        image = read_image(_single_picture(source))
        is_small = max(image.shape) <= SMALL_CROP
        faces = [] if is_small else every_face(image, quick=self.search == "quick")
        if faces:
            return [self._encoded(self._align_detected(image, face)) for face in faces]
        try:
            if is_small or (self.crops and self.crops.resembles(image)):
                return [self.encode(image)]  # a crop has room for one face
            raise NoFaceError("no face found")
        except NoFaceError as error:
            raise _with_path(error, source) from None

    def _align_small_crop(self, image: np.ndarray, usual: np.ndarray, with_note: bool) -> Aligned:
        """Align a small picture that resembles the training crops. `usual` has their usual pupils."""
        from .detector import face_in_small_crop

        if self.eye_regressor and not with_note:
            return Aligned(self._pixels(image, usual))
        found = face_in_small_crop(image)
        if found is None:
            return Aligned(self._pixels(image, usual), USUAL_EYES)
        # The regressor was fitted to start from the usual places.
        pupils = usual if self.eye_regressor else found.eyes.pupils
        return Aligned(self._pixels(image, pupils), _note(found), found.box)

    def _align_largest(self, image: np.ndarray, tracker: "Tracker | None") -> Aligned:
        from .detector import largest_face

        found = tracker.find(image) if tracker else largest_face(image, quick=self.search == "quick")
        if found:
            return self._align_detected(image, found)
        if self.crops and self.crops.resembles(image):
            return Aligned(self._pixels(image, self.crops.pupils(image)), USUAL_EYES)
        raise NoFaceError("no face found")

    def _align_detected(self, image: np.ndarray, found: "Detection") -> Aligned:
        return Aligned(self._pixels(image, found.eyes.pupils), _note(found), found.box)

    def _pixels(self, image: np.ndarray, pupils: np.ndarray) -> np.ndarray:
        """Return the aligned face, after the regressor has corrected the pupils if there is one."""
        if self.eye_regressor:
            return align_pupils(image, self.size, self.eye_regressor.pupils(image, pupils))
        return align_found(image, self.size, pupils)

    def _encoded(self, face: Aligned) -> Encoded:
        return Encoded(self.vector([face.pixels]), face.note, face.box)


def _note(found: "Detection") -> str:
    notes = [f"{found.face_count} faces; took the largest"] if found.face_count > 1 else []
    if found.eyes.seen < 2:
        notes.append(ONE_EYE if found.eyes.seen else NO_EYE)
    return "; ".join(notes)


def _single_picture(source: Any) -> Any:
    """Return the source of one picture, and refuse a video or a folder."""
    if is_pipe(source):
        source = read_pipe(source)
    if has_frames(source):
        raise UsageError(f"{name_of(source)} is a video or a folder; use `classify_files` or `track`")
    return source


def _with_path(error: UsageError, source: Any) -> UsageError:
    """Return the error with its source's path in front, if the source has one."""
    return type(error)(f"{source}: {error}") if is_path(source) else error
