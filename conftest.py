import os
from importlib.util import find_spec

import pytest

# Tests run in several processes, whose BLAS threads would otherwise fight over the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("MPLBACKEND", "agg")

# Looking for doctests imports each module, and this one needs the onnx extra.
collect_ignore = [] if find_spec("skl2onnx") else ["src/cutline/estimator/onnx.py"]


@pytest.fixture(autouse=True)
def names_for_examples(doctest_namespace):
    """Docstring examples use ``cutline`` and ``np`` without importing them."""
    import numpy

    import cutline

    doctest_namespace.update(cutline=cutline, np=numpy)
