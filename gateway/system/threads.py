"""Keeps numpy's linear algebra on one thread."""

import os


def limit_numeric_threads() -> None:
    """Sets the limit for this process and its children. Call it before numpy is imported.

    The matrices are small, so threads gain nothing, and on a busy machine they spin for minutes.
    """
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
