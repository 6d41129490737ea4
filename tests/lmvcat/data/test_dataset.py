import numpy as np
import pytest
from scipy import sparse

import lmvcat
from lmvcat import Dataset, InputError

NAN = np.nan
A, B = np.arange(1.0, 7).reshape(3, 2), np.ones((3, 1))
Y = np.array([[1, 0], [0, 1], [1, 1]])


def test_nan_and_masks_combine_and_what_is_hidden_is_zero():
    view = np.array([[1, 2], [NAN, NAN], [np.inf, 6]])
    data = Dataset(
        [view, B], [[1, NAN], [7, 1], [1, 1]], [[1, 0], [1, 1], [0, 1]], [[1, 1], [0, 1], [0, 1]]
    )
    assert data.view_mask.tolist() == [[True, False], [False, True], [False, True]]
    assert data.views[0].tolist() == [[1, 2], [0, 0], [0, 0]]
    assert data.views[1].tolist() == [[0], [1], [1]]
    assert data.labels.tolist() == [[1, 0], [0, 1], [0, 1]]
    assert data.label_mask.tolist() == [[True, False], [False, True], [False, True]]


def test_the_callers_arrays_never_change():
    view, mask = A.astype(np.float32), np.ones((3, 2), bool)
    view[1] = NAN
    data = Dataset([view, B], Y, mask)
    assert np.isnan(view[1]).all()
    assert mask.all()
    before = data.digest()
    data.take(np.arange(3), np.array([[0, 1]] * 3, bool), np.zeros((3, 2), bool))
    assert data.digest() == before


def test_take_hides_more_and_keeps_names():
    data = Dataset([A, B], Y, label_names=["p", "q"], row_ids=["a", "b", "c"])
    part = data.take(np.array([2, 0]), np.array([[1, 1], [1, 1], [0, 1]], bool), Y == 0)
    assert part.views[0].tolist() == [[0, 0], [1, 2]]
    assert part.label_mask.tolist() == [[False, False], [False, True]]
    assert (part.row_ids, part.label_names) == (["c", "a"], ["p", "q"])


def test_the_digest_follows_the_content_alone():
    digest = Dataset([A, B], Y).digest()
    same = Dataset([sparse.csr_array(A), B.astype(int)], np.asfortranarray(Y == 1), view_names="xy")
    assert same.digest() == digest
    others = [
        Dataset([B, A], Y),
        Dataset([np.hstack([A, B])], Y),
        Dataset([A + 1e-3, B], Y),
        Dataset([A, B], Y, label_mask=Y == 1),
        Dataset([A, B]),
    ]
    assert len({digest, *(other.digest() for other in others)}) == 6


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((A, Y), "must be a list"),
        (([], Y), "must be a list"),
        (([A, B[:2]], Y), "'view_2' has 2 rows"),
        (([A[0]], Y), "must be a matrix"),
        (([[["a"]]],), "matrix of numbers"),
        (([A * 1e300], Y), "inf in row 1, column 1"),
        (([A], Y[:2]), "labels have 2 rows"),
        (([A], Y * 2), "2 in row 1, column 1"),
        (([A], Y, [[1], [0], [1]]), "Row 2 has no view"),
        (([A], Y, [1, 1, 1]), "view_mask must have the shape"),
        (([A], Y, None, Y * 0.5), "label_mask must hold only"),
    ],
)
def test_bad_arrays_are_refused(arguments, said):
    with pytest.raises(InputError, match=said):
        Dataset(*arguments)


def test_digit_scenes_is_the_same_everywhere_and_learnable():
    data = lmvcat.load_dataset("Digit_Scenes")
    assert (len(data), data.view_dims, data.n_labels) == (1200, [64, 38, 64, 64, 32, 36], 10)
    assert set(data.labels.sum(axis=1)) == {2, 3}
    assert data.digest()[:16] == "e4d92b1d1d62af8f"
    for view in data.views:  # each descriptor tells about the digits on its own
        inputs = np.column_stack([view, np.ones(len(view))])
        weights = np.linalg.lstsq(inputs[:900], data.labels[:900], rcond=1e-6)[0]
        assert lmvcat.evaluate(inputs[900:] @ weights, data.labels[900:])["ap"] > 0.65


def test_test_rows_follow_their_rows_and_stay_out_of_the_digest():
    data = Dataset([A, B], Y, test_rows=[2, 0])
    assert data.test_rows.tolist() == [0, 2]
    assert Dataset([A, B], Y, test_rows=[True, False, True]).test_rows.tolist() == [0, 2]
    assert data.digest() == Dataset([A, B], Y).digest()
    assert data.take(np.array([1, 2])).test_rows.tolist() == [1]
    assert data.take(np.array([0, 2])).test_rows is None
    for wrong in ([3], [-1], [0.5], [True, False], [[0]]):
        with pytest.raises(InputError, match="row numbers from 0 to 2"):
            Dataset([A, B], Y, test_rows=wrong)
