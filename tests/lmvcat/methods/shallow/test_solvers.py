"""Each solver's gradients against finite differences, and its objective against the theory."""

import numpy as np
import pytest
import torch

import lmvcat
from lmvcat.methods.deep import c2ae_network
from lmvcat.methods.deep.c2ae_params import C2AEParams
from lmvcat.methods.shallow import dm2l, glocal, imsf, imvwl, lrmmc, mvel, mvl_iv
from lmvcat.methods.shallow.features import apply_pca, apply_shift, learn_pca, learn_shift
from lmvcat.methods.shallow.naiml import LinearisedAdmm
from lmvcat.methods.shallow.numerics import squared_norm
from tests.support import learnable_data

TRAIN = lmvcat.make_fold(learnable_data(rows=80), view_missing=0.3, label_missing=0.3).train
TARGETS = np.where(TRAIN.label_mask, 2.0 * TRAIN.labels - 1, 0).astype(float)
VIEWS = apply_pca(TRAIN, "none", learn_pca(TRAIN, "none", 5, np.random.default_rng(0)), unit=True)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def assert_gradient(function, point, gradient):
    for direction in np.random.default_rng(2).normal(size=(3, *point.shape)):
        slope = (function(point + 1e-6 * direction) - function(point - 1e-6 * direction)) / 2e-6
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-4, abs=1e-7)


def objective_in(model, block):
    """The model's objective as a function of one of its arrays."""

    def objective(value):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(model, block, value)
            return model.objective()

    return objective


def assert_falls(losses):
    assert np.diff(losses).max() <= 1e-6 * abs(losses[0])
    assert losses[-1] < losses[0]


def dm2l_objective(scores, targets, rank_weight):
    """Written out plainly, with NumPy's own nuclear norm."""
    groups = [*(targets > 0).T, ~(targets > 0).any(axis=1)]
    within = sum(np.linalg.norm(scores[rows], "nuc") for rows in groups if rows.any())
    fit = squared_norm((targets != 0) * (scores - targets)) / 2
    return fit + rank_weight * (within - np.linalg.norm(scores, "nuc"))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("dm2l", {"kernel": "linear", "rank_weight": 1}),
        ("dm2l", {"kernel": "gaussian", "rank_weight": 1}),
        ("dm2l", {"kernel": "polynomial", "landmarks": 20}),
        ("glocal", {"view": 1, "global_weight": 1, "local_weight": 1}),
        ("imsf", {"steps": 1}),
        ("imvwl", {"steps": 1}),
        ("imvwl", {"steps": 1, "alpha": 1, "beta": 1}),
        ("mvl_iv", {"steps": 1, "rank": 3}),
        ("lrmmc", {"steps": 1}),
        ("mvel", {"steps": 2}),
    ],
)
def test_the_objective_never_rises(name, params):
    losses = []
    model = lmvcat.create(name, epochs=15, **params)
    model.fit(TRAIN, on_epoch=lambda _, values: losses.append(values["loss"]))
    assert_falls(losses)


def test_dm2l_objective_and_gradient(rng):
    design = VIEWS.joined()
    procedure = dm2l.ConcaveConvex(design, TARGETS, 0.7)
    procedure.weights = rng.normal(size=procedure.weights.shape)
    procedure.point = procedure.convex_part(design @ procedure.weights)

    def objective(weights):
        return dm2l_objective(design @ weights, TARGETS, 0.7)

    assert procedure.round(steps=2) == pytest.approx(objective(procedure.weights))
    # The bound touches the objective where its tangent is taken.
    assert_gradient(objective, procedure.weights, procedure.bound_gradient())


def test_dm2l_is_bounded_where_a_row_has_no_known_positive():
    row = np.flatnonzero(~(TARGETS > 0).any(axis=1) & (TARGETS == 0).any(axis=1))[0]
    procedure = dm2l.ConcaveConvex(np.eye(len(TARGETS)), TARGETS, 1.0)
    runaway = TARGETS.copy()
    runaway[row, TARGETS[row] == 0] = 1e4  # free of any loss
    procedure.point = procedure.convex_part(runaway)
    assert procedure.round(steps=0) >= 0


def test_naiml_gradient(rng):
    admm = LinearisedAdmm(VIEWS, TARGETS, 0.7, 2.0)
    scores = rng.normal(size=admm.targets.shape)
    assert_gradient(lambda f: admm.linearised_part(f)[0], scores, admm.linearised_part(scores)[1])


@pytest.mark.parametrize("penalty", [1.0, 5.0])
def test_naiml_reaches_the_minimum_that_the_concave_convex_procedure_finds(penalty):
    """ADMM need not fall at every step, so check where it ends."""
    from scipy.linalg import block_diag

    admm = LinearisedAdmm(VIEWS, TARGETS, 0.5, penalty)
    losses = [admm.round() for _ in range(150)]
    design = block_diag(*admm.designs)
    reached = dm2l_objective(design @ np.vstack(admm.weights), admm.targets, 0.5)
    procedure = dm2l.ConcaveConvex(design, admm.targets, 0.5)
    assert losses[-1] == pytest.approx(reached, rel=1e-4)
    assert reached == pytest.approx(min(procedure.round(5) for _ in range(20)), rel=1e-3)


@pytest.fixture
def factorisation(rng):
    params = glocal.GLOCALParams(rank=3, global_weight=0.5, local_weight=0.3)
    model = glocal.Factorisation(VIEWS.features[0], TARGETS, params, rng)
    model.start_correlations(rng)
    model.encoder = rng.normal(size=model.encoder.shape)
    return model


@pytest.mark.parametrize("block", ["codes", "decoder", "encoder"])
def test_glocal_gradients(factorisation, block):
    point, (hessian, pull) = (
        getattr(factorisation, block),
        getattr(factorisation, f"{block}_block")(),
    )
    assert_gradient(objective_in(factorisation, block), point, hessian(point) - pull)


def test_glocal_laplacians_gradient_and_unit_rows(factorisation):
    roots = factorisation.laplacian_roots
    objective = objective_in(factorisation, "laplacian_roots")
    assert_gradient(objective, roots, factorisation.score_grams() @ roots)
    factorisation.round()
    assert factorisation.objective() < objective(roots)
    np.testing.assert_allclose(np.linalg.norm(factorisation.laplacian_roots, axis=2), 1)


def test_c2ae_gradient(rng):
    start = c2ae_network.initial_weights(5, 5, C2AEParams(hidden=3), rng)
    batch = [
        torch.tensor(array[:8])
        for array in (VIEWS.features[0], c2ae_network.label_input(TARGETS), TARGETS)
    ]

    def loss(*tensors):
        return c2ae_network.batch_loss(dict(zip(start, tensors, strict=True)), *batch, 2.0)

    point = [torch.tensor(rng.normal(size=a.shape), requires_grad=True) for a in start.values()]
    assert torch.autograd.gradcheck(loss, point, fast_mode=True)


def test_c2ae_ranking_loss_is_the_mean_over_known_pairs(rng):
    scores = rng.random(TARGETS.shape)
    expected = sum(
        np.exp(-5 * np.subtract.outer(row[signs > 0], row[signs < 0])).mean()
        for row, signs in zip(scores, TARGETS, strict=True)
        if signs.max() > 0 > signs.min()
    )
    loss = c2ae_network.ranking_loss(torch.tensor(scores), torch.tensor(TARGETS))
    assert loss.item() == pytest.approx(expected)


def test_c2ae_label_input_marks_unknown_labels_only_where_there_are_some():
    assert c2ae_network.label_input(np.array([[1, 1, -1, 0]])).tolist() == [[0.5, 0.5, -1, 0]]
    assert c2ae_network.label_input(np.array([[1, 1, -1]])).tolist() == [[1, 1, 0]]


def group_lasso(sparsity):
    design = imsf.PatternDesign(VIEWS, np.unique(VIEWS.present, axis=0))
    return imsf.GroupLasso(design, TARGETS > 0, sparsity)


def test_imsf_gradient(rng):
    lasso = group_lasso(0.1)
    point = rng.normal(size=lasso.point.shape)
    gradient = lasso.loss_and_gradient(point)[1]
    assert_gradient(lambda x: lasso.loss_and_gradient(x)[0].sum(), point, gradient)


@pytest.mark.parametrize(("sparsity", "keeps_features"), [(1.0, False), (0.9, True)])
def test_imsf_sparsity_one_is_just_enough_to_drop_every_feature(sparsity, keeps_features):
    lasso = group_lasso(sparsity)
    for _ in range(5):
        lasso.step()
    assert ((lasso.group_norms(lasso.point).max(axis=0) > 1e-9) == keeps_features).all()


def test_imvwl_gradients(rng):
    views = apply_shift(TRAIN, "none", learn_shift(TRAIN, "none"))
    views.features[:] = [features.astype(float) for features in views.features]
    params = imvwl.IMvWLParams(alpha=0.3, beta=0, rank=3)
    model = imvwl.JointFactorisation(views, TARGETS, params, rng)
    model.bases = [basis.astype(float) for basis in model.bases]
    model.predictor, model.correlations = rng.normal(size=(3, 5)), rng.normal(size=(5, 5))
    up, down = model.code_forces()
    gradients = {
        "codes": 2 * (down - up),
        "predictor": 2 * params.alpha * model.predictor_gradient(),
        "correlations": 2 * params.alpha * model.correlations_gradient(),
    }
    for block, gradient in gradients.items():
        assert_gradient(objective_in(model, block), getattr(model, block), gradient)
    (up, down), (first, *others) = model.basis_forces(0), model.bases
    assert_gradient(lambda u: objective_in(model, "bases")([u, *others]), first, 2 * (down - up))


@pytest.mark.parametrize(
    "encode",
    [imvwl.encode, lambda views, bases: mvl_iv.encode(views, np.vstack(bases), 1e-9)],
    ids=["imvwl", "mvl_iv"],
)
def test_a_new_rows_code_is_recovered_from_its_present_views(rng, encode):
    codes, bases = rng.random((len(VIEWS), 2)), list(rng.random((3, 9, 2)))
    features = [VIEWS.present[:, [view]] * (codes @ basis.T) for view, basis in enumerate(bases)]
    np.testing.assert_allclose(
        encode(type(VIEWS)(features, VIEWS.present), bases), codes, atol=5e-3
    )


def test_mvl_iv_gradients():
    model = mvl_iv.OverRelaxation(VIEWS, rank=3)
    residual = model.residual(model.codes, model.basis)
    assert_gradient(objective_in(model, "codes"), model.codes, -residual @ model.basis)
    assert_gradient(objective_in(model, "basis"), model.basis, -residual.T @ model.codes)


def test_lrmmc_representation_falls_and_its_encoder_gives_the_training_codes():
    common = lrmmc.CommonRepresentation(VIEWS, lrmmc.LrMMCParams(rank=3, shrinkage=0.2))
    assert_falls([common.step() for _ in range(200)])
    assert common.view_weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(VIEWS.joined() @ common.encoder(), common.codes, atol=1e-5)


def test_lrmmc_completion_gradient_and_descent_at_one_weight(rng):
    completion = lrmmc.Completion(VIEWS.features[0], TARGETS, label_weight=3)
    point = rng.normal(size=completion.matrix.shape)
    assert_gradient(completion.loss, point, completion.gradient(point))
    assert_falls([completion.descend(1) for _ in range(20)])


@pytest.mark.parametrize(
    ("values", "nearest"), [([0.2, 0.2], [0.5, 0.5]), ([1, 0.5, -3], [0.75, 0.25, 0])]
)
def test_projection_onto_the_simplex(values, nearest):
    np.testing.assert_allclose(lrmmc.onto_simplex(np.array(values)), nearest)


def test_mvel_gradient(rng):
    model = mvel.Smoothing(VIEWS, TARGETS, mvel.MvELParams(neighbour_weight=2, label_weight=0.5))
    model.round()
    point, (hessian, pull) = rng.normal(size=TARGETS.shape), model.labels_block()
    assert_gradient(objective_in(model, "completed"), point, 2 * (hessian(point) - pull))
