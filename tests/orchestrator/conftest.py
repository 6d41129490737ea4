import pytest

from tests.orchestrator.lab import Lab


@pytest.fixture
def new_lab(tmp_path):
    """Makes a Lab from a study's keys, and ends its processes after the test."""
    labs = []

    def make(copy_of=None, **study):
        folder = tmp_path / f"lab{len(labs)}"
        labs.append(copy_of.copy_to(folder) if copy_of else Lab(folder, **study))
        return labs[-1]

    yield make
    for lab in labs:
        lab.close()


@pytest.fixture(scope="session")
def straight(tmp_path_factory):
    """A search, an ablation and a baseline that ran straight through. Copy it to change it."""
    lab = Lab(
        tmp_path_factory.mktemp("straight"),
        conditions={"view_missing": 0.3, "label_missing": 0.3},
        params={"pause": 0.12},
        search={"trials": 12, "space": {"x": {"low": 0, "high": 1}}},
        ablations=["deep"],
        baselines=["prior"],
    )
    try:
        lab.output = lab.run()
        yield lab
    finally:
        lab.close()
