import pytest


@pytest.fixture(autouse=True)
def _eagerly(eager):
    """A loaded model is a module of TensorFlow 2's kind."""
