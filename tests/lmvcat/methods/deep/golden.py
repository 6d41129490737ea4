"""A successor with the weights of a golden file, which its authors' code made on one batch."""

import re
from types import SimpleNamespace

import numpy as np
import torch

import lmvcat
from lmvcat.data.scaling import Scaler
from lmvcat.training.batch import Batch, TrainingRows
from tests.support import reference_file

VIEWS, BATCH = range(4), np.arange(12, 24)
BLOCKS = {"width": 8, "hidden": 11, "decoder_hidden": 10}
SIZES = {
    "dicnet": {"inner_width": 11},
    "mtd": {"inner_width": 11, "width": 8},
    "aimnet": {"width": 8, "dropout": 0},
    "sip": BLOCKS,
    "rank": {"inner_width": 11, "width": 8},
    "drls": BLOCKS,
    "scsd": {"width": 8, "hidden": (32, 16, 8), "decoder_hidden": (8, 16, 32), "codebook_size": 16},
}
# From the files' names to ours. One layer of ours gives a mean and a variance.
RENAMED = [
    (r"bn\.(mean|var)$", r"bn.running_\1"),
    (r"^(posterior|prototype)\.(mean|variance)\.", r"\1.2."),
    (r"^private_posterior\.(\d)\.(mean|variance)\.", r"private.\1.4."),
    (r"^private_posterior\.(\d)\.(\d)", lambda found: f"private.{found[1]}.{int(found[2]) + 2}"),
    (r"^gin\.(\w+)\.(\d)", r"gin.\1.layers.\2"),
    (r"^gin\.(\d)", r"gin.hidden.\1"),
    (r"\.self$", ".own_weight"),
    (r"^attention\.out", "attention_out"),
    (r"^codebook$", "codebook.entries"),
]


class Golden:
    def __init__(self, name, dtype, **changes):
        with np.load(reference_file(f"golden/{name}_forward.npz")) as file:
            self.arrays = dict(file)
        self.dtype, self.compared = dtype, set()
        settings = {key: value.item() for key, value in self.under("setting/").items()}
        epoch = int(settings.pop("epoch", 0)) + 1
        self.method = lmvcat.create(name, preset="paper", **SIZES[name] | settings | changes)
        self.train = self._training_rows()
        self.method.setup(self.train)
        self.network = self.method.network.to(dtype)
        weights = self.weights("param/")
        assert not self.network.load_state_dict(weights, strict=False).unexpected_keys
        assert dict(self.network.named_parameters()).keys() <= weights.keys()
        self.batch = Batch(self.train, BATCH, self.train.present[BATCH], epoch, self.train)

    def __getitem__(self, key):
        tensor = torch.tensor(self.arrays[key])
        return tensor.to(self.dtype) if tensor.is_floating_point() else tensor

    def under(self, prefix):
        return {
            key.removeprefix(prefix): self[key] if "setting" not in key else self.arrays[key]
            for key in self.arrays
            if key.startswith(prefix)
        }

    def weights(self, prefix):
        found = {}
        for name, tensor in sorted(self.under(prefix).items()):  # a mean before its variance
            for pattern, ours in RENAMED:
                name = re.sub(pattern, ours, name)
            found[name] = torch.cat([found[name], tensor]) if name in found else tensor
        return found

    def _training_rows(self):
        """36 rows with the batch among them. Only the batch's features are known."""

        def around(name, fill):
            whole = self.arrays.get(f"input/train_{name}")
            if whole is None:
                part = self.arrays[f"input/{name}"]
                whole = np.full((36, part.shape[1]), fill, np.float64)
                whole[BATCH] = part
            return whole

        views, present = [around(f"view.{v}", 0) for v in VIEWS], around("view_mask", 1) > 0
        data = lmvcat.Dataset(
            views, around("labels", 0), view_mask=present, label_mask=around("label_mask", 1) > 0
        )
        scalers = [Scaler.fit(view, "none") for view in data.views]
        rows = TrainingRows(
            data, scalers, self.method.params, torch.device("cpu"), np.random.default_rng(0)
        )
        rows.labels = rows.labels.to(self.dtype)
        rows.tables = [  # a Dataset has rounded them to float32
            torch.tensor(np.r_[0 * view[:1], view[has_view]], dtype=self.dtype)
            for view, has_view in zip(views, present.T, strict=True)
        ]
        return rows

    def draw_in_turn(self, draws):
        """A stand-in for the training rows' generator, or for one of torch's functions."""
        draws = iter(draws)
        return lambda *_, **__: next(draws)

    def use_integers(self, draws):
        self.train.rng = SimpleNamespace(integers=self.draw_in_turn(draws))

    def check(self, key, ours, where=..., expected=None):
        expected = (self[key] if expected is None else expected)[where].to(self.dtype)
        largest = max(expected.abs().max().item(), 1)
        tolerance = 1e-8 if self.dtype == torch.float64 else 1e-4 * largest
        ours = ours.detach().to(self.dtype)
        ours = ours if ours.shape == expected.shape else ours[where]
        torch.testing.assert_close(
            ours, expected, rtol=0, atol=tolerance, msg=lambda text: f"{key}: {text}"
        )
        self.compared.add(key)
