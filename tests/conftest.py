import pytest
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

from acclimate.cli import app


@pytest.fixture(scope="session")
def run():
    """Runs a command, which must end with the given status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Test problems are tiny, and test workers already fill the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True, scope="session")
def scratch_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCLIMATE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
