"""Extremely randomized trees (Geurts, Ernst and Wehenkel, 2006), one forest for all labels."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from lmvcat.data.dataset import Dataset
from lmvcat.data.memory import require_memory
from lmvcat.methods.estimator.base import TableMethod, TableParams, thread_count

_BLOCK = 512  # rows
_BYTES = 100  # for each row in each tree, at most


class ExtraTreesParams(TableParams):
    n_estimators: PositiveInt = 200
    """The number of trees."""
    min_samples_leaf: PositiveInt = 2
    """The fewest rows in a leaf."""
    feature_power: Annotated[float, Field(ge=0, le=1)] = 0.5
    """A split tries the number of features to this power: at 0.5, their square root."""
    projections: PositiveInt = 32
    """With more labels, a tree splits by this many random mixtures of them."""


class ExtraTrees(TableMethod):
    """A label's score is its mean over the known training rows that share the row's leaves.

    So a model holds each training row's leaves and labels, which is far less than every leaf's
    mean of every label.
    """

    registered_name = "extra_trees"
    title = "Extra trees"
    Params = ExtraTreesParams
    search_space: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "min_samples_leaf": {"low": 1, "high": 16, "log": True},
        "feature_power": {"low": 0.3, "high": 0.75},
    }

    def learn(self, table: np.ndarray, train: Dataset, seed: int) -> dict[str, np.ndarray]:
        from joblib import Parallel, delayed

        (labels, known), n_trees = train.known_labels(), self.params.n_estimators
        rows = known.any(axis=1)
        require_memory(_BYTES * n_trees * len(train), f"{n_trees:,} trees (`n_estimators`)")
        # A hidden label is at its frequency, and so pulls no split either way.
        centred = (known * (labels - train.label_frequencies()))[rows]
        table = np.asfortranarray(table[rows])  # a split reads one column
        seeds = np.random.SeedSequence(seed).generate_state(n_trees).tolist()
        threads = Parallel(thread_count(), backend="threading", return_as="generator")
        trees, n_nodes = [], 0
        for tree in threads(delayed(self._grow)(table, centred, seed) for seed in seeds):
            for name in ("roots", "children", "leaves"):
                tree[name] += n_nodes
            trees.append(tree)
            n_nodes += len(tree["feature"])
            self.on_progress()
        forest = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
        return forest | {"positive": labels[rows] == 1, "known": known[rows]}

    def _grow(self, table: np.ndarray, centred: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        from sklearn.tree import ExtraTreeRegressor

        params, n_labels = self.params, centred.shape[1]
        if n_labels > params.projections:
            mixtures = np.random.default_rng(seed).normal(size=(n_labels, params.projections))
            centred = centred @ mixtures
        grower = ExtraTreeRegressor(
            min_samples_leaf=params.min_samples_leaf,
            max_features=int(table.shape[1] ** params.feature_power),
            random_state=seed,
        )
        tree = grower.fit(table, centred, check_input=False).tree_
        return {
            "roots": np.zeros(1, np.int32),
            "feature": tree.feature.astype(np.int32),  # negative at a leaf
            "threshold": tree.threshold.copy(),
            "children": np.stack([tree.children_left, tree.children_right], 1).astype(np.int32),
            "leaves": tree.apply(table)[None].astype(np.int32),
        }

    def score(self, table: np.ndarray) -> np.ndarray:
        arrays = self.arrays
        leaves, n_nodes = arrays["leaves"], len(arrays["feature"])
        sizes = np.bincount(leaves.ravel(), minlength=n_nodes)
        members = _by_node(leaves.T, 1 / sizes[leaves.T], n_nodes).T.tocsr()
        positive, known = (arrays[name].astype(np.float64) for name in ("positive", "known"))
        scores = np.tile(arrays["frequency"], (len(table), 1))
        for start in range(0, len(table), _BLOCK):
            block = slice(start, start + _BLOCK)
            reached = self._leaves(table[block])
            weights = _by_node(reached, np.ones(reached.shape), n_nodes) @ members
            total = weights @ known
            np.divide(weights @ positive, total, out=scores[block], where=total > 0)
        return scores

    def _leaves(self, table: np.ndarray) -> np.ndarray:
        """Find each row's leaf in each tree, as rows x trees."""
        roots, feature = self.arrays["roots"], self.arrays["feature"]
        nodes = np.tile(roots, len(table))
        moving = np.arange(len(nodes))
        while len(moving := moving[feature[nodes[moving]] >= 0]):
            at = nodes[moving]
            is_right = table[moving // len(roots), feature[at]] > self.arrays["threshold"][at]
            nodes[moving] = self.arrays["children"][at, is_right.astype(np.intp)]
        return nodes.reshape(len(table), len(roots))


def _by_node(nodes: np.ndarray, values: np.ndarray, n_nodes: int) -> Any:
    """Make a sparse matrix of rows x nodes, from two arrays of rows x trees."""
    from scipy.sparse import csr_array

    starts = np.arange(len(nodes) + 1) * nodes.shape[1]
    return csr_array((values.ravel(), nodes.ravel(), starts), shape=(len(nodes), n_nodes))
