"""lmvcat.check_method."""

import numpy as np
import pytest
import torch

import lmvcat


class Ridge(lmvcat.Method):
    """Sound, unless `fault` names one."""

    class Params(lmvcat.Method.Params):
        fault: str = ""

    def fit(self, train, validation=None, *, seed=0, on_epoch=None):
        fault, x = self.params.fault, self._features(train)
        targets = (2 * train.labels - 1) * (1 if fault == "labels" else train.label_mask)
        weights = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ targets)
        weights += np.random.default_rng(None if fault == "seed" else seed).random(weights.shape)
        earlier = self.arrays.get("weights", 0) * (fault == "state")
        self.arrays, self.shift = {"weights": weights + earlier}, float(fault == "saving")
        try:
            (on_epoch or print)(1, {"n": len(validation) if fault == "validation" else 0})
        except BaseException:
            if fault != "stop":
                raise
        return self

    def predict_scores(self, data):
        logits = self._features(data) @ self.arrays["weights"] + getattr(self, "shift", 0)
        logits -= logits.mean(axis=0) * (self.params.fault == "batch")
        return logits if self.params.fault == "range" else 1 / (1 + np.exp(-logits / 9))

    def _features(self, data):
        masks = data.view_mask.T[:, :, None] | (self.params.fault == "views")
        return np.hstack([view * mask for view, mask in zip(data.views, masks, strict=True)])


class Net(torch.nn.Module):
    def __init__(self, view_dims, n_labels):
        super().__init__()
        self.heads = torch.nn.ModuleList(torch.nn.Linear(dim, n_labels) for dim in view_dims)

    def forward(self, views, view_mask):
        logits = torch.stack([head(x) for head, x in zip(self.heads, views, strict=True)], 1)
        return (logits * view_mask[:, :, None]).sum(1)


@pytest.mark.parametrize(("method", "params"), [(Ridge, {}), (Net, {"epochs": 1}), ("prior", {})])
def test_a_sound_method_passes(method, params):
    assert lmvcat.check_method(method, **params) is None


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("range", "not from 0 to 1"),
        ("seed", "other scores with the same seed"),
        ("labels", "learns from hidden labels"),
        ("views", "depends on what absent views hold"),
        ("batch", "differently alone"),
        ("state", "keeps something of an earlier fit"),
        ("stop", "cannot be pruned"),
        ("saving", "once it is saved and loaded"),
        ("validation", r"check 'trains with no validation rows': TypeError.*test_checks.py, line"),
    ],
)
def test_the_first_fault_is_named(fault, message):
    with pytest.raises(lmvcat.InputError, match=message):
        lmvcat.check_method(Ridge, fault=fault)
