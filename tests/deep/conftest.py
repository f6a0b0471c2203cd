import pytest


@pytest.fixture(autouse=True, scope="session")
def one_torch_thread():
    """Skips every test here without the `deep` extra."""
    pytest.importorskip("torch").set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded_torch():
    """Networks that a test builds start alike, whichever tests ran before it."""
    pytest.importorskip("torch").manual_seed(0)
