import logging

import pytest
from hypothesis import HealthCheck, settings

# Importing gateway turns ONNX Runtime's telemetry off before any test imports that.
from gateway.system.threads import limit_numeric_threads

limit_numeric_threads()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _default_log_levels():
    """Undoes what a command that ran in this process did to the log, which other tests read."""
    yield
    for name in ("gateway", "gateway.radio", "gateway.upstream"):
        logging.getLogger(name).setLevel(logging.NOTSET)
