"""PCA and Fisher's linear discriminant analysis (Belhumeur, Hespanha and Kriegman, 1997).

With S_B the scatter between classes and S_T the total, Fisher's directions span (S_T + λI)⁻¹·(class
means), where λ = 0 gives the plain method and λ > 0 shrinks the within-class scatter. That is also ridge
regression on class indicators, whose leave-one-subject-out predictions have a closed form; they choose λ.
"""

from dataclasses import dataclass

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError

SHRINKAGES = (0.9, 0.8, 0.67, 0.5, 0.3, 0.15, 0.05, 0.01, 0.001)
BLOCK = 1024


@dataclass(frozen=True, repr=False)
class Reduction:
    """Rows of unit length. `unseen` estimates how each training row would project had it been held out."""

    directions: np.ndarray
    unseen: np.ndarray
    shrinkage: float = 0


class Spectrum:
    """The centred rows as U·diag(√power)·Vᵀ, strongest first, through the smaller of their two products."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.mean = rows, rows.mean(axis=0, dtype=float)
        count, width = rows.shape
        power, vectors = _eigen(_product(rows, self.mean))
        rank = int((power > max(power[-1], 1e-200) * 1e-11).sum())
        if not rank:
            raise UsageError("the training examples are all the same")
        self.power, self.u = power[::-1][:rank], vectors[:, -rank:]
        if count > width:
            self.u = project(rows, self.u.T, self.mean)
            self.u /= np.sqrt(power[-rank:])
        self.u = np.ascontiguousarray(self.u[:, ::-1])

    def reduction(self, coefficients: np.ndarray, unseen: np.ndarray, shrinkage: float = 0) -> Reduction:
        """The directions V·coefficients, scaled to unit length and with a fixed sign."""
        dual = (self.u @ (coefficients / np.sqrt(self.power)[:, None])).T
        directions = project(self.rows.T, dual, 0).T - np.outer(dual.sum(axis=1), self.mean)
        largest = directions[np.arange(len(directions)), abs(directions).argmax(axis=1)]
        lengths = np.linalg.norm(directions, axis=1) * np.sign(largest)
        return Reduction(directions / lengths[:, None], unseen / lengths, shrinkage)


def _product(rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Summed in blocks, so that the rows are never all held in floating point."""
    count, width = rows.shape
    product = np.zeros((min(count, width),) * 2)
    for start in range(0, max(count, width), 2 * BLOCK):
        part = slice(start, start + 2 * BLOCK)
        block = rows[:, part] - mean[part] if count <= width else (rows[part] - mean).T
        product += block @ block.T
    return product


def _eigen(product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """numpy's routine is the faster, and scipy's needs less than half the memory."""
    if len(product) < 4000:
        return np.linalg.eigh(product)
    from scipy.linalg import eigh

    return eigh(product.T, overwrite_a=True, driver="evr")


def project(rows: np.ndarray, directions: np.ndarray, mean: np.ndarray | float) -> np.ndarray:
    """Return (rows − mean)·directionsᵀ, with only a block of the rows in floating point at a time."""
    projected = np.empty((len(rows), len(directions)))
    for start in range(0, len(rows), BLOCK):
        projected[start : start + BLOCK] = (
            np.subtract(rows[start : start + BLOCK], mean, dtype=float) @ directions.T
        )
    return projected


def pca(spectrum: Spectrum, components: int | None = None) -> Reduction:
    """Return the strongest principal directions, 50 by default."""
    count = _count(components, min(50, len(spectrum.power)), len(spectrum.power), "PCA")
    scores = spectrum.u[:, :count] * np.sqrt(spectrum.power[:count])
    return spectrum.reduction(np.eye(len(spectrum.power), count), scores)


def flda(
    spectrum: Spectrum,
    labels: np.ndarray,
    subjects: np.ndarray | None = None,
    shrinkage: float | str = "auto",
    components: int | None = None,
    copies: int = 1,
) -> Reduction:
    """`shrinkage` moves the within-class scatter that far towards a multiple of the identity.

    If the rows are several altered `copies` of the examples, `unseen` has each example's mean.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    sizes, power = np.bincount(classes), spectrum.power
    members = (np.eye(len(sizes))[classes] - sizes / len(classes)) / np.sqrt(sizes)
    overlap = spectrum.u.T @ members
    # The mean eigenvalue of the within-class scatter, kept above zero for classes of one example.
    within = max(power @ (1 - np.square(overlap).sum(axis=1)), 1e-6 * power.sum()) / len(power)
    groups = (
        _groups(classes, subjects, np.arange(len(classes)) % (len(classes) // copies)) if shrinkage else []
    )

    unseen = None
    if shrinkage == 0:
        # As in the paper: only M − c principal directions, in which that scatter can be inverted.
        gains = (np.arange(len(power)) < max(len(classes) - len(sizes), len(sizes) - 1)).astype(float)
    else:
        choices = [float(shrinkage)] if shrinkage != "auto" else SHRINKAGES if groups else [0.5]
        trials = [power / (power + within * choice / (1 - choice)) for choice in choices]
        best = 0
        if groups:
            predictions = [_held_out(spectrum.u, gains, members, overlap, groups) for gains in trials]
            best = _most_shrunk_of_the_best([_misfit(guess, members) for guess in predictions])
            unseen = predictions[best]
        shrinkage, gains = choices[best], trials[best]

    separation, mixes = np.linalg.eigh(overlap.T * gains @ overlap)
    rank = int((separation > 1e-12).sum())
    if not rank:
        raise UsageError("the classes have the same mean, so FLDA cannot part them")
    mixes = mixes[:, ::-1][:, : _count(components, rank, rank, "FLDA")]
    fitted = gains[:, None] * overlap @ mixes
    unseen = spectrum.u @ fitted if unseen is None else unseen @ mixes
    unseen = unseen.reshape(copies, -1, unseen.shape[1]).mean(axis=0)
    return spectrum.reduction(fitted / np.sqrt(power)[:, None], unseen, float(shrinkage))


def _count(components: int | None, usual: int, most: int, method: str) -> int:
    if components and components > most:
        raise UsageError(f"{method} gives at most {most} components here, not {components}")
    return components or usual


def _groups(classes: np.ndarray, subjects: np.ndarray | None, examples: np.ndarray) -> list[np.ndarray]:
    """Rows to hold out together, as a matrix for each size of group; none if a class is too small."""
    for owners in subjects, examples:
        if owners is not None:
            owners = np.unique(owners, return_inverse=True)[1]
            sizes = np.bincount(owners)[owners]
            if np.bincount(np.unique([classes, owners], axis=1)[0]).min() >= 4 and sizes.max() <= BLOCK:
                order = np.argsort(owners, kind="stable")
                return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]
    return []


def _held_out(
    u: np.ndarray, gains: np.ndarray, members: np.ndarray, overlap: np.ndarray, groups: list[np.ndarray]
) -> np.ndarray:
    """Each row's ridge prediction, less the intercept, from a fit without its group."""
    count = len(u)
    residuals, predictions = members - u @ (gains[:, None] * overlap), np.empty_like(members)
    for group in groups:
        size = group.shape[1]
        for rows in np.array_split(group, min(len(group), ceil_div(group.size, BLOCK))):
            part = u[rows]
            hat = (part * gains) @ part.swapaxes(1, 2) + 1 / count
            intercept = -members[rows].sum(axis=1, keepdims=True) / (count - size)
            predictions[rows] = (
                members[rows] - np.linalg.solve(np.eye(size) - hat, residuals[rows]) - intercept
            )
    return predictions


def _misfit(predictions: np.ndarray, members: np.ndarray) -> float:
    """The share of the class indicators left unexplained, whatever the predictions' size."""
    agreement = max(np.vdot(predictions, members), 0)
    return 1 - agreement**2 / max(np.vdot(predictions, predictions) * np.vdot(members, members), 1e-300)


def _most_shrunk_of_the_best(misfits: list[float]) -> int:
    """The curve is flat near its least, and there the steadier model is the better one."""
    return next(i for i, misfit in enumerate(misfits) if misfit <= 1.02 * min(misfits) + 1e-12)
