import pytest

from support.undo import Agent


@pytest.fixture
def agent(project):
    return Agent(project)
