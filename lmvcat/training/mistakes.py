"""Naming the usual mistakes in a new model, which would otherwise only cost it its score."""

import logging
import re

import numpy as np
import torch
from torch import Tensor, nn

from lmvcat.contract.method import name_of
from lmvcat.data.reading import commas
from lmvcat.errors import InputError
from lmvcat.training.batch import Batch, Rows, drop_views
from lmvcat.training.devices import seeded
from lmvcat.training.held import Reads, loose_tensors, put_back, weights_outside
from lmvcat.training.hooks import Hooks
from lmvcat.training.terms import logits_of

logger = logging.getLogger("lmvcat")

_SQUASHED = re.compile(r"(Log)?(Sigmoid|Softmax)Backward")
_RESHAPED = re.compile(r"(View|UnsafeView|Reshape\w*|Squeeze|Clone|ToCopy|Clamp|Alias)Backward")
_PROBE_ROWS = 32
_TELLING_OUTPUTS = 3  # with fewer labels, true logits may well all lie between 0 and 1
_ROUNDING = 1e-3


def check_shape(logits: Tensor, rows: int, labels: int) -> None:
    if logits.shape != (rows, labels):
        raise InputError(
            f"forward returned logits of shape {tuple(logits.shape)}, but rows x labels is "
            f"{(rows, labels)}. End in a layer with n_labels outputs, and keep one row a sample."
        )


class Inspector:
    """Watches a first epoch, and then probes the network. It changes nothing that is learned."""

    def __init__(self, method: Hooks) -> None:
        self._method = method
        self._idle = {n: w for n, w in method.network.named_parameters() if w.requires_grad}
        self._constant_terms: dict[str, bool] = {}
        self._has_idle_term = False
        self._ranges: list[Tensor] = []
        self._outside: list[str] = []
        self._loose = {name: _checksum(t) for name, t in loose_tensors(method).items()}

    def see_logits(self, logits: Tensor) -> None:
        step = logits.grad_fn
        while step and _RESHAPED.match(step.name()):
            step = step.next_functions[0][0]
        if step and (found := _SQUASHED.match(step.name())):
            raise InputError(
                f"forward returned {'log-' if found[1] else ''}probabilities in place of logits. "
                f"Remove the last {found[2].lower()}: the loss and the scores apply their own."
            )
        if logits.shape[1] >= _TELLING_OUTPUTS:
            self._ranges.append(torch.stack(logits.detach().aminmax()))

    def see_term(self, name: str, value: Tensor, is_switched_off: bool) -> None:
        self._has_idle_term |= is_switched_off
        is_constant = not (value.requires_grad or is_switched_off)
        self._constant_terms[name] = self._constant_terms.get(name, True) and is_constant

    def see_gradients(self) -> None:
        self._idle = {name: weight for name, weight in self._idle.items() if weight.grad is None}

    def report(self, rows: Rows) -> None:
        method = self._method
        idle = [name for name in self._idle if not name.startswith(method.idle_parameters())]
        if idle and not self._has_idle_term:
            self._warn(
                f"these parameters got no gradient in the first epoch: {commas(idle, 6)}. Use them "
                "in forward or in a loss, or remove them."
            )
        if constant := [name for name, is_so in self._constant_terms.items() if is_so]:
            self._warn(
                f"these loss terms had no gradient in the first epoch: {commas(constant)}. Look "
                "for .detach(), .item() or NumPy in them."
            )
        if stray := _unregistered(method.network):
            self._warn(
                f"the layers in {commas(stray)} get no gradient step and are not saved. Hold them "
                "in an nn.ModuleList or nn.ModuleDict."
            )
        ranges = torch.stack(self._ranges) if self._ranges else None
        if ranges is not None and ranges.min() >= 0 and ranges.max() <= 1:
            self._warn(
                "every output of the first epoch lay between 0 and 1, as probabilities do. forward "
                "must return logits: remove its sigmoid or softmax."
            )
        self.report_weights_outside()
        for probe in (self._probe_state, self._probe_scores):
            try:
                with put_back(method), seeded(0, rows.device):
                    method.network.eval()
                    probe(rows)
            except Exception:  # a correct model may refuse a probe's made-up rows
                logger.debug("A probe of %s failed.", name_of(type(method)), exc_info=True)

    def report_weights_outside(self) -> None:
        """Warn of weights outside the network. A teacher may be made late, so it is run twice."""
        if names := [n for n in weights_outside(self._method) if n not in self._outside]:
            self._outside += names
            self._warn(
                f"the weights in {commas(names)} lie outside self.network, so they are neither "
                "restored at the best epoch nor saved. Make them part of the module that build "
                "returns, and reach them through self.network."
            )

    def _probe_state(self, rows: Rows) -> None:
        loose = loose_tensors(self._method)
        changed = {n: t for n, t in loose.items() if _checksum(t) != self._loose.get(n)}
        if not changed:
            return
        with Reads() as reads:
            self._method.forward(rows.take(np.arange(min(len(rows), _PROBE_ROWS)), 1))
        if names := [name for name, tensor in changed.items() if id(tensor) in reads.ids]:
            self._warn(
                f"prediction uses {commas(names)}, which training changes, but which is neither "
                "restored at the best epoch nor saved. Make it a buffer of the network, with "
                "register_buffer."
            )

    def _probe_scores(self, rows: Rows) -> None:
        method, numbers = self._method, np.arange(min(len(rows), _PROBE_ROWS))
        # Some views are hidden, so that complete data shows the mistake too.
        shown = drop_views(rows.present[numbers], 0.5, np.random.default_rng(0))
        plain, again, filled = (Batch(rows, numbers, shown, 1) for _ in range(3))
        expected = logits_of(method.forward(plain))
        if _differ(expected, logits_of(method.forward(again))):
            self._warn(
                "its scores are random in prediction. Draw noise and dropout only while "
                "self.training is true."
            )
            return
        # Real rows, since noise may be no valid input, and a bad index spoils a GPU's process.
        filled.views = [
            torch.where(filled.view_mask[:, [v]], view, table[-1 - numbers % len(table)])
            for v, (view, table) in enumerate(zip(filled.views, rows.tables, strict=True))
        ]
        if _differ(expected, logits_of(method.forward(filled))):
            self._warn(
                "its scores change with an absent view's content, so it takes the zeros there "
                "for data. Leave absent views out with view_mask, unless that is meant."
            )
        few = Batch(rows, numbers[:2], shown[:2], 1)
        if _differ(expected[:2], logits_of(method.forward(few))):
            self._warn(
                "a row's scores depend on the other rows of its batch, so test rows would "
                "inform each other. In prediction, use only what was stored in training."
            )

    def _warn(self, problem: str) -> None:
        logger.warning("%s: %s", name_of(type(self._method)), problem)


def _checksum(tensor: Tensor) -> str:
    """Hash a tensor, since a large memory bank may leave no room for a copy."""
    return repr((tensor.shape, tensor.detach().sum().item()))


def _differ(one: Tensor, other: Tensor) -> bool:
    if one.shape != other.shape:
        return True
    return not torch.allclose(one, other, rtol=_ROUNDING, atol=_ROUNDING, equal_nan=True)


def _unregistered(network: nn.Module) -> list[str]:
    """Name the plain lists and dicts of layers, which torch does not look into."""
    known, found = set(map(id, network.parameters())), []
    for prefix, module in network.named_modules():
        for name, value in vars(module).items():
            if isinstance(value, list | tuple | dict) and not name.startswith("_"):
                items = value.values() if isinstance(value, dict) else value
                weights = [w for m in items if isinstance(m, nn.Module) for w in m.parameters()]
                if any(id(weight) not in known for weight in weights):
                    found.append(f"{prefix}.{name}".lstrip("."))
    return found
