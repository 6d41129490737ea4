"""`digit_scenes`: a constructed data set that needs no download.

A scene is two or three of scikit-learn's handwritten digits (Alpaydin and Kaynak, UCI, 1998). Its
views are six descriptors, each added up over the scene's digits, and its labels are the digits
present. The descriptors use whole numbers only, so every machine builds the same bytes.
"""

from importlib.metadata import distribution

import numpy as np

from lmvcat.data.dataset import Dataset

N_SCENES = 1200
_INK = 6  # of 16: a darker pixel counts as stroke
_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def digit_scenes() -> Dataset:
    # The file behind `load_digits`. Importing scikit-learn would double a dry run's time.
    file = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(file), np.int64, delimiter=",")
    images, shown = table[:, :-1].reshape(-1, 8, 8), table[:, -1]
    rng = np.random.default_rng(0)
    labels = _draw_labels(rng)
    scenes, classes = np.nonzero(labels)
    chosen = np.empty_like(scenes)
    for digit in range(10):
        pool = np.flatnonzero(shown == digit)
        pool = pool[rng.random(len(pool)).argsort(kind="stable")]
        chosen[classes == digit] = np.resize(pool, (classes == digit).sum())
    starts = np.searchsorted(scenes, np.arange(N_SCENES))
    descriptors = (_pixels, _profiles, _edges, _patterns, _outline, _spectrum)
    return Dataset(
        [np.add.reduceat(describe(images)[chosen], starts) for describe in descriptors],
        labels,
        view_names=[describe.__name__.lstrip("_") for describe in descriptors],
        label_names=_NAMES,
    )


def _draw_labels(rng: np.random.Generator) -> np.ndarray:
    """Draw related labels: low digits are commoner, and a scene favours odd or even ones."""
    digit = np.arange(10)
    favoured = digit % 2 == (rng.random((N_SCENES, 1)) < 0.5)
    rank = (rng.random((N_SCENES, 10)) * (8 + digit) * np.where(favoured, 1, 2)).argsort(axis=1)
    return rank.argsort(axis=1) < 2 + (rng.random((N_SCENES, 1)) < 0.5)


def _pixels(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1)


def _profiles(images: np.ndarray) -> np.ndarray:
    """Add up the ink along each row, column and diagonal."""
    diagonals = [
        np.trace(turned, offset, axis1=1, axis2=2)
        for turned in (images, images[:, ::-1])
        for offset in range(-5, 6)
    ]
    return np.column_stack([images.sum(axis=2), images.sum(axis=1), *diagonals])


def _edges(images: np.ndarray) -> np.ndarray:
    """Add up the gradient's strength in eight directions, in each of eight zones."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    right = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    direction = 4 * (down > 0) + 2 * (right > 0) + (abs(down) > abs(right))
    strength = (direction[..., None] == np.arange(8)) * (abs(down) + abs(right))[..., None]
    return strength.reshape(-1, 4, 2, 2, 4, 8).sum(axis=(2, 4)).reshape(len(images), -1)


def _patterns(images: np.ndarray) -> np.ndarray:
    """Count each 2 x 2 pattern of strokes, in each quarter."""
    ink = np.pad(images > _INK, ((0, 0), (0, 1), (0, 1)))
    code = ink[:, :-1, :-1] + 2 * ink[:, :-1, 1:] + 4 * ink[:, 1:, :-1] + 8 * ink[:, 1:, 1:]
    counts = code[..., None] == np.arange(16)
    return counts.reshape(-1, 2, 4, 2, 4, 16).sum(axis=(2, 4)).reshape(len(images), -1)


def _outline(images: np.ndarray) -> np.ndarray:
    """Return the distance from each side to the first stroke."""
    sides = [np.rot90(images > _INK, turns, axes=(1, 2)) for turns in range(4)]
    return np.hstack([(side.cumsum(axis=2) == 0).sum(axis=2) for side in sides])


def _spectrum(images: np.ndarray) -> np.ndarray:
    """Return the magnitudes of the 6 x 6 slowest Walsh waves."""
    waves = np.kron(np.kron(*[[[1, 1], [1, -1]]] * 2), [[1, 1], [1, -1]])
    slowest = waves[np.count_nonzero(np.diff(waves), axis=1).argsort()[:6]]
    return abs(slowest @ images @ slowest.T).reshape(len(images), -1)
