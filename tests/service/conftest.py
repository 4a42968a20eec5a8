import pytest

from support import clients


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    return clients.build_sanitized(tmp_path_factory.mktemp("client"))


@pytest.fixture(params=["python", "compiled"])
def front(request):
    """Runs a test with each client. This is what goes before the Python client's command."""
    return [request.getfixturevalue("compiled")] if request.param == "compiled" else []
