"""Parameters with which each successor trains in a moment, and still learns."""

_LOOP = {
    "epochs": 3,
    "batch_size": 56,
    "learning_rate": 0.03,
    "width": 8,
    "schedule": "constant",
    "view_dropout": 0,
    "weight_average": 0,
    "prior_bias": False,
    "device": "cpu",
}
_WIDE = {**_LOOP, "max_hidden": 12, "inner_width": 12}
_BLOCKS = {**_LOOP, "hidden": 12, "decoder_hidden": 6}
TINY = {
    "dicnet": _WIDE,
    "mtd": {**_WIDE, "span": 0.25},
    "aimnet": {**_LOOP, "heads": 2},
    "sip": _BLOCKS,
    "rank": _WIDE,
    "drls": {**_BLOCKS, "pretrain_epochs": 2},
    "scsd": {**_LOOP, "hidden": (12,), "decoder_hidden": (6,), "codebook_size": 32},
}
