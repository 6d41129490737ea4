import pytest
import torch
from torch.testing import assert_close

from lmvcat.methods.lmvcat.losses import (
    COMPONENTS,
    principal_components,
    reconstruction_loss,
    reconstruction_targets,
)
from tests.lmvcat.methods.lmvcat.networks import first_batch, plain_params, random_data


@pytest.mark.parametrize("features", [5, 200])
def test_components_keep_the_geometry_of_rows_of_low_rank(features):
    torch.manual_seed(0)
    rows = torch.randn(90, 5).double() @ torch.randn(5, features).double()
    found = principal_components(rows)
    scale = 90 * COMPONENTS / rows.square().sum()
    assert_close(found @ found.T, scale * rows @ rows.T)


def test_targets_cover_views_that_dropout_hid_but_not_absent_ones():
    data = random_data(rows=20)
    batch = first_batch(data, plain_params(reconstruction_weight=1, view_dropout=0.9))
    components, counted = reconstruction_targets(batch.train)
    assert counted.tolist() == data.view_mask.tolist() != batch.present.tolist()
    for view, found in zip(data.views, components.unbind(1), strict=True):
        lengths = torch.tensor(view).norm(dim=1)
        assert_close(found.norm(dim=1) / found.norm(), lengths / lengths.norm())
    decoded = components + torch.where(counted, 2, 50)[:, :, None]
    assert reconstruction_loss(decoded, components, counted).item() == pytest.approx(4)
