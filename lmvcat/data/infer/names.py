"""What the usual names of variables, files and columns mean."""

import re
import unicodedata

_LABEL_WORDS = "labels?|targets?|tags?|class(?:es)?"
_LABELS = re.compile(
    f"{_LABEL_WORDS}|y|gt|gnd|lab|truth|groundtruth|truelabels?|classlabels?|classid|annotations?"
)
_LABEL_PART = re.compile(f"{_LABEL_WORDS}|y|gt|gnd|truth")
_VIEWS = re.compile(r"xs?|data|dataset|datamvml|(multi)?views?|fea|feats?|features?")
_IDS = re.compile(
    r"ids?|rowids?|uu?id|key|index|idx|name|sample|instance|filename|file|path|unnamed0|"
)
_SUBJECTS = re.compile(
    r"(subject|subj|patient|participant|donor|individual|person|animal|mouse|speaker)"
    r"(id|no|nr|number|code|name)?"
)


def words(name: str) -> list[str]:
    """`trainLabels_2` is train, labels, 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def plain(name: str) -> str:
    """Return the name without letter case, spaces and punctuation."""
    return "".join(words(name))


def means_labels(name: str) -> bool:
    return bool(_LABELS.fullmatch(plain(name)))


def mentions_labels(name: str) -> bool:
    return means_labels(name) or any(_LABEL_PART.fullmatch(word) for word in words(name))


def means_views(name: str) -> bool:
    return bool(_VIEWS.fullmatch(plain(name)))


def means_subject(name: str) -> bool:
    is_id = words(name)[-1:] == ["id"] and not mentions_labels(name)
    return is_id or bool(_SUBJECTS.fullmatch(plain(name)))


def id_key(text: str) -> str:
    """Normalise an id, so that 7, 007 and 7.0 are equal."""
    number = re.fullmatch(r"([0-9]+)(\.0*)?", text)
    return number[1].lstrip("0") or "0" if number else " ".join(text.split())


def loose_key(text: str) -> tuple[str, ...]:
    """Reduce an id to what survives R's rewriting, and changes of case, accents and padding."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
    )
    letters = re.sub(r"^x(?=[\d._])", "", letters.casefold())  # R puts an X before a digit
    letters = re.sub(r"(?<!\d)[\W_]+|[\W_]+(?!\d)", "", letters)  # 1-11 is not 11-1
    return tuple(map(id_key, re.findall(r"\d+|[^\W\d_]+", letters)))


def means_id(name: str) -> bool:
    """Whether it names ids. So does no name at all, as pandas and R write their row index."""
    return bool(_IDS.fullmatch(plain(name))) or (words(name)[-1] == "id" and not means_labels(name))
