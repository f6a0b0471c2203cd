import pytest


@pytest.fixture(autouse=True, scope="session")
def one_torch_thread():
    """Skips every test here without the `deep` extra."""
    pytest.importorskip("torch").set_num_threads(1)
