"""Readable names for the built-in ablations, and for the parts that they switch off."""

from typing import Any

ABLATIONS = {
    "backbone": "Backbone only",
    "mean_fusion": "Mean fusion",
    "no_cformer": "w/o CFormer",
    "no_contrast": "w/o contrastive loss",
    "no_masks": "w/o both masks",
    "no_private": "w/o private channel",
    "no_span": "w/o span masking",
    "one_channel": "One channel",
    "own_view_reconstruction": "w/o cross-view reconstruction",
    "vformer_fusion": "VFormer + adaptive fusion",
    "vformer_only": "VFormer only",
    **{
        f"no_{part.replace(' ', '_')}": f"w/o {part}"
        for part in (
            *("adaptive fusion", "alignment", "codebook", "confidence", "consistency"),
            *("disentangling", "distillation", "graph loss", "imitation", "imputation"),
            *("label correlation", "label graph", "label loss", "label mask", "label vectors"),
            *("pretraining", "prototype loss", "reconstruction", "view mask"),
        )
    },
}

# A parameter whose 0, false or null takes a part away -> that part.
_SWITCHES = {
    "cformer_layers": "CFormer",
    "codebook_size": "Codebook",
    "contrast_weight": "Contrastive loss",
    "cross_views": "Cross-view reconstruction",
    "disentangle_weight": "Disentangling",
    "graph_weight": "Graph loss",
    "label_weight": "Label loss",
    "mask_labels": "Label mask",
    "mask_views": "View mask",
    "pretrain_epochs": "Pretraining",
    "prototype_weight": "Prototype loss",
    "span": "Span masking",
}
_LMVCAT_SWITCHES = {"alpha": "Graph loss", "beta": "Class loss", "gamma": "Adaptive fusion"}
# Where other values do so: a method and a parameter -> each part, and the values that take it away.
_OFF_VALUES: dict[tuple[str, str], dict[str, tuple[Any, ...]]] = {
    ("aimnet", "imputed_weight"): {"Imputation": ("zero",), "Confidence": ("zero", "one")},
    ("rank", "ramp"): {"Alignment": (1.0,)},
    ("rank", "threshold"): {"Label correlation": (1.0,)},
    ("rank", "fusion"): {"Weighted fusion": ("mean",)},
    ("scsd", "fusion"): {"Weighted fusion": ("mean",)},
}


def parts_on(method: str, parameter: str, value: Any, name: str | None) -> dict[str, bool]:
    """The parts that this parameter switches, and whether this value leaves each one on."""
    if special := _OFF_VALUES.get((method, parameter)):
        return {part: value not in off for part, off in special.items()}
    known = _SWITCHES | (_LMVCAT_SWITCHES if method == "lmvcat" else {})
    words = parameter.removesuffix("_weight").replace("_", " ")
    part = name or known.get(parameter) or words[:1].upper() + words[1:]
    return {part: value not in (0, None)}
