"""The ratios that a fold is drawn at."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import total_ordering

DEFAULT_TRAIN_RATIO = 0.7
DEFAULT_VALIDATION_RATIO = 0.15  # where the split itself decides the test rows
USUAL_RATIOS = ("view_missing", "label_missing", "train_ratio")
OPTIONAL_RATIOS = ("validation_ratio", "test_view_missing", "label_noise")


@total_ordering
@dataclass(frozen=True)
class Condition:
    """The fractions of views and training labels to hide, and of rows to train on.

    `train_ratio` is None where the split decides the test rows. The last three are None unless
    they are set; `value` gives what then holds.
    """

    view_missing: float = 0.0
    label_missing: float = 0.0
    train_ratio: float | None = DEFAULT_TRAIN_RATIO
    validation_ratio: float | None = None
    test_view_missing: float | None = None
    label_noise: float | None = None

    def __str__(self) -> str:
        return self.text()

    def __lt__(self, other: "Condition") -> bool:
        return list(map(self.value, vars(self))) < list(map(other.value, vars(other)))

    def text(self, free: Collection[str] = (), mark: str = "any") -> str:
        """Write it as `0.5 / 0.5 / 0.7, label_noise 0.2`, with `mark` for the `free` ratios."""
        texts = {k: mark if k in free else f"{ratio:g}" for k, ratio in self.ratios().items()}
        usual = " / ".join(texts.pop(name) for name in USUAL_RATIOS if name in texts)
        return ", ".join([usual, *(f"{name} {text}" for name, text in texts.items())])

    def ratios(self) -> dict[str, float]:
        """Return the ratios that are set."""
        return {name: ratio for name, ratio in vars(self).items() if ratio is not None}

    def value(self, name: str) -> float:
        """Return a ratio, or its default. A `train_ratio` that the split decides counts as 0."""
        if (ratio := getattr(self, name)) is not None:
            return float(ratio)
        if name == "validation_ratio":
            is_fixed = self.train_ratio is None
            half = round((1 - self.value("train_ratio")) / 2, 10)
            return DEFAULT_VALIDATION_RATIO if is_fixed else half
        return self.view_missing if name == "test_view_missing" else 0.0

    def plain(self) -> "Condition":
        """Return the same folds, without what only repeats a default."""
        test = None if self.test_view_missing == self.view_missing else self.test_view_missing
        return replace(self, test_view_missing=test, label_noise=self.label_noise or None)

    def before_testing(self) -> "Condition":
        """Return the part that decides the training and validation rows."""
        return replace(self, test_view_missing=None)
