"""What the usual names of variables, files and columns mean."""

import re

_LABEL_WORDS = "labels?|targets?|tags?|class(?:es)?"
_LABELS = re.compile(
    f"{_LABEL_WORDS}|y|gt|gnd|lab|truth|groundtruth|truelabels?|classlabels?|classid|annotations?"
)
_LABEL_PART = re.compile(f"{_LABEL_WORDS}|y|gt|gnd|truth")
_VIEWS = re.compile(r"xs?|data|dataset|datamvml|(multi)?views?|fea|feats?|features?")
_IDS = re.compile(
    r"ids?|rowids?|uu?id|key|index|idx|name|sample|instance|filename|file|path|unnamed0|"
)


def words(name: str) -> list[str]:
    """`trainLabels_2` is train, labels, 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def plain(name: str) -> str:
    """The name without letter case, spaces and punctuation."""
    return "".join(words(name))


def means_labels(name: str) -> bool:
    return bool(_LABELS.fullmatch(plain(name)))


def mentions_labels(name: str) -> bool:
    return means_labels(name) or any(_LABEL_PART.fullmatch(word) for word in words(name))


def means_views(name: str) -> bool:
    return bool(_VIEWS.fullmatch(plain(name)))


def means_id(name: str) -> bool:
    """Also true of no name at all, which is what pandas and R give their row index."""
    return bool(_IDS.fullmatch(plain(name))) or (words(name)[-1] == "id" and not means_labels(name))
