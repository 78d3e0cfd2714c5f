import pytest


@pytest.fixture
def wide_types_on_the_cpu():
    import jax

    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield
