"""References for the built-in methods and data sets. What could not be checked is left out."""

from dataclasses import dataclass

from orchestrator.records.formats import DatasetEntry, MethodEntry

_AAAI = "AAAI Conference on Artificial Intelligence"
_IJCAI = "International Joint Conference on Artificial Intelligence"
_TPAMI = "IEEE Transactions on Pattern Analysis and Machine Intelligence"
_JOURNALS = ("IEEE Transactions", "Pattern Recognition", "NeuroImage")


@dataclass(frozen=True)
class Reference:
    authors: str  # surnames, with commas between them
    year: int
    venue: str = ""
    title: str = ""
    volume: str = ""
    note: str = ""

    def bibtex(self, key: str) -> str:
        kind, place = "misc", "howpublished"
        if self.title and self.venue:
            is_journal = self.venue.startswith(_JOURNALS)
            kind, place = ("article", "journal") if is_journal else ("inproceedings", "booktitle")
        names = [name if name == "others" else f"{{{name}}}" for name in self.authors.split(", ")]
        fields = {
            "author": " and ".join(names),
            "title": self.title and f"{{{self.title}}}",
            place: self.venue,
            "volume": self.volume,
            "year": str(self.year),
            "note": self.note,
        }
        lines = [f"  {name} = {{{value}}}" for name, value in fields.items() if value]
        return f"@{kind}{{{key},\n" + ",\n".join(lines) + "\n}\n"


CORRECTED_TEST = "nadeau-bengio"
REFERENCES = {
    CORRECTED_TEST: Reference("Nadeau, Bengio", 2003),
    "lmvcat": Reference(
        "Liu, Wen, Luo, Xu",
        2023,
        _AAAI,
        "Incomplete Multi-View Multi-Label Learning via Label-Guided Masked View- and "
        "Category-Aware Transformers",
    ),
    "dm2l": Reference(
        "Ma, Chen",
        2021,
        "Pattern Recognition",
        "Expand globally, shrink locally: Discriminant multi-label learning with missing labels",
        "111",
    ),
    "naiml": Reference("Li, Chen", 2022, _TPAMI, volume="44", note="arXiv:2005.00976"),
    "imvwl": Reference("Tan, Yu, Domeniconi, Wang, Zhang", 2018, _IJCAI),
    "glocal": Reference(
        "Zhu, Kwok, Zhou", 2018, "IEEE Transactions on Knowledge and Data Engineering", volume="30"
    ),
    "c2ae": Reference("Yeh, Wu, Ko, Wang", 2017, _AAAI),
    "imsf": Reference("Yuan, Wang, Thompson, Narayan, Ye", 2012, "NeuroImage"),
    "mvl_iv": Reference("Xu, Tao, Xu", 2015, "IEEE Transactions on Image Processing", volume="24"),
    "lrmmc": Reference("Liu, Luo, Tao, Xu, Wen", 2015, _AAAI),
    "mvel": Reference(
        "Zhang, Zhang, Gu, Xue",
        2013,
        _IJCAI,
        "Multi-view embedding learning for incompletely labeled data",
    ),
    "dicnet": Reference(
        "Liu, Wen, Luo, Huang, Wu, Xu",
        2023,
        _AAAI,
        "DICNet: Deep Instance-Level Contrastive Network for Double Incomplete Multi-View "
        "Multi-Label Classification",
    ),
    "mtd": Reference(
        "Liu, Wen, Liu, Huang, Wu, Luo, Xu",
        2023,
        "Advances in Neural Information Processing Systems",
        "Masked Two-channel Decoupling Framework for Incomplete Multi-view Weak Multi-label "
        "Learning",
    ),
    "aimnet": Reference(
        "Liu, Jia, Wen, Liu, Luo, Huang, Xu",
        2024,
        _AAAI,
        "Attention-Induced Embedding Imputation for Incomplete Multi-View Partial Multi-Label "
        "Classification",
    ),
    "sip": Reference(
        "Liu, Xu, Wen, Liu, Huang, Xu",
        2024,
        "International Conference on Machine Learning",
        "Partial Multi-View Multi-Label Classification via Semantic Invariance Learning and "
        "Prototype Modeling",
    ),
    "rank": Reference(
        "Liu, Wen, Xu, Zhang, Nie, Zhang",
        2025,
        _TPAMI,
        "Reliable Representation Learning for Incomplete Multi-View Missing Multi-Label "
        "Classification",
        note="arXiv:2303.17117",
    ),
    "drls": Reference(
        "Yan, Yin, Wen",
        2025,
        "Conference on Computer Vision and Pattern Recognition",
        "Incomplete Multi-View Multi-Label Learning via Disentangled Representation and Label "
        "Semantic Embedding",
    ),
    "scsd": Reference(
        "Yan, others",
        2026,
        "International Conference on Learning Representations",
        "Incomplete Multi-View Multi-Label Classification via Shared Codebook and Fused-Teacher "
        "Self-Distillation",
        note="arXiv:2604.04170",
    ),
    "corel5k": Reference("Duygulu, others", 2002),
    "pascal07": Reference("Everingham, others", 2009),
    "espgame": Reference("Von Ahn, Dabbish", 2004),
    "iaprtc12": Reference("Grubinger, others", 2006),
    "mirflickr": Reference("Huiskes, Lew", 2008),
    "emotions": Reference("Trohidis, others", 2008),
    "yeast": Reference("Elisseeff, Weston", 2001),
    "3sources": Reference("Greene, Cunningham", 2009),
    "3sources_full": Reference("Greene, Cunningham", 2009),
}


def reference_of(entry: MethodEntry | DatasetEntry) -> str | None:
    """A file's name proves nothing of its origin, so only data asked for by name has one."""
    name = entry.name if isinstance(entry, MethodEntry) else entry.catalogue
    return name if name in REFERENCES else None


def bibliography(keys: list[str]) -> str:
    """Never empty: MLflow uploads an empty file in chunks, which can hang a proxy."""
    entries = (REFERENCES[key].bibtex(key) for key in keys)
    return "\n".join(["% What protocol.tex cites.\n", *entries])
