import pytest

from tests.on_ray import jobs


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    jobs.train(folder)
    return jobs.weights(folder)
