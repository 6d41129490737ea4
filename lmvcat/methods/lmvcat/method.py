"""LMVCAT on the training loop. Torch is imported only when a model is trained or opened."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from lmvcat.contract.wording import Wording
from lmvcat.methods.lmvcat import params as parameters
from lmvcat.training.hooks import Terms
from lmvcat.training.method import TorchMethod

if TYPE_CHECKING:
    from lmvcat.methods.lmvcat.network import Network, Outputs
    from lmvcat.training.batch import Batch, TrainingRows

# Each also pins the weights that it leaves without effect, so that no search wastes trials on them.
_NO_CFORMER = {"cformer_layers": 0, "beta": 0.0}
_NO_GRAPH_LOSS = {"alpha": 0.0}
_NO_ADAPTIVE_FUSION = {"gamma": 0.0}


class LMVCAT(TorchMethod):
    """Label-guided masked view- and category-aware transformers (Liu et al., AAAI 2023)."""

    registered_name = "lmvcat"
    Params = parameters.Params
    title = "LMVCAT"
    smallest_batch = 1
    fixed_step = True
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "alpha": {"low": 1e-2, "high": 100.0, "log": True},
        "beta": {"low": 1e-3, "high": 1.0, "log": True},
        "gamma": {"choices": [1, 2, 3, 4]},
    }
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "no_cformer": _NO_CFORMER,
        "no_graph_loss": _NO_GRAPH_LOSS,
        "no_adaptive_fusion": _NO_ADAPTIVE_FUSION,
        **TorchMethod.ablations,
        "vformer_only": {**_NO_CFORMER, **_NO_GRAPH_LOSS, **_NO_ADAPTIVE_FUSION},
        "vformer_fusion": {**_NO_CFORMER, **_NO_GRAPH_LOSS},
    }
    wording = Wording(
        ablations={
            "no_cformer": "w/o CFormer",
            "no_graph_loss": "w/o graph loss",
            "no_adaptive_fusion": "w/o adaptive fusion",
            "vformer_only": "VFormer only",
            "vformer_fusion": "VFormer + adaptive fusion",
        },
        parts={
            "cformer_layers": "CFormer",
            "alpha": "Graph loss",
            "beta": "Class loss",
            "gamma": "Adaptive fusion",
        },
        has_paper_preset=True,
    )

    def build(self, view_dims: list[int], n_labels: int) -> "Network":
        from lmvcat.methods.lmvcat.network import Network

        return Network(view_dims, n_labels, self.params)

    def setup(self, train: "TrainingRows") -> None:
        from lmvcat.methods.lmvcat.losses import reconstruction_targets

        params = self.params
        self._targets = reconstruction_targets(train) if params.reconstruction_weight else None
        super().setup(train)
        if params.prior_bias:
            self.network.start_at(train.log_odds())

    def setup_fixed_step(self, train: "TrainingRows") -> None:
        from lmvcat.methods.lmvcat.block import Dropout
        from lmvcat.methods.lmvcat.pairs import most_pairs

        sizes = set(train.batch_sizes(self.smallest_batch))
        self._most_pairs = {n: most_pairs(train, self.params.class_samples, n) for n in sizes}
        for module in self.network.modules():
            if isinstance(module, Dropout):
                module.may_use_numpy = False

    def forward(self, batch: "Batch") -> "Outputs":
        from lmvcat.methods.lmvcat.packing import layout_of
        from lmvcat.methods.lmvcat.pairs import PaddedPairs, Pairs
        from lmvcat.training.terms import is_switched_off

        params, train = batch.params, batch.train
        pairs: Pairs | None = None
        if train is not None and params.cformer_layers and not is_switched_off(params.beta):
            samples = params.class_samples
            if batch.is_padded:
                count = self._most_pairs[len(batch)]
                pairs = PaddedPairs.fill(batch.labels == 1, batch.label_mask, samples, count)
            else:
                positive, known = train.positive[batch.row_numbers], train.known[batch.row_numbers]
                pairs = Pairs.draw(positive, known, samples, train.rng, train.device)
        return self.network(batch.layout_views, layout_of(batch), pairs)

    def losses(self, output: "Outputs", batch: "Batch") -> Terms:
        """Return equation 7, and two terms that are not in the paper."""
        from lmvcat.methods.lmvcat.losses import (
            class_loss,
            graph_loss,
            ranking_loss,
            reconstruction_loss,
        )
        from lmvcat.training.terms import is_switched_off

        params, terms = batch.params, super().losses(output, batch)
        truth = batch.labels, batch.label_mask.to(batch.labels.dtype)
        if not is_switched_off(params.alpha):
            terms["graph_loss"] = params.alpha, graph_loss(output.encoded, output.packing, *truth)
        if output.class_logits is not None and output.pairs is not None:
            terms["class_loss"] = params.beta, class_loss(output.class_logits, *truth, output.pairs)
        if not is_switched_off(params.ranking_weight):
            terms["ranking_loss"] = params.ranking_weight, ranking_loss(output.logits, *truth)
        if output.decoded is not None and self._targets is not None:
            error = reconstruction_loss(output.decoded, *(t[batch.rows] for t in self._targets))
            terms["reconstruction_loss"] = params.reconstruction_weight, error
        return terms

    def idle_parameters(self) -> tuple[str, ...]:
        return () if self.params.beta else ("class_heads.",)

    def prediction_batch_size(self) -> int:
        # Further CFormer blocks hold every class token of every row.
        return 64 if self.params.cformer_layers > 1 else 1024

    def diagnostics(self) -> dict[str, Any]:
        found = super().diagnostics()
        # A subclass may have replaced the fusion.
        if exponents := getattr(getattr(self.network, "fusion", None), "exponents", None):
            found["view_weights"] = exponents().softmax(dim=0).tolist()  # of a row with every view
        return found
