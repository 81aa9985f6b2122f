import pytest
import torch

from benchmarks.visits.population import Population, Town
from worldtrace.model.visits.days import Days


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def town_visits():
    """Simulated call records."""
    return Population(Town(n_people=40, n_days=21, n_venues=100, seed=1)).visits()


@pytest.fixture(scope="session")
def town_days(town_visits):
    return Days(town_visits)
