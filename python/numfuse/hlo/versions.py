"""The running NumPy's release, for the few functions whose meaning has changed between releases."""

import numpy as np

_VERSION = np.lib.NumpyVersion(np.__version__)
NUMPY = (_VERSION.major, _VERSION.minor)
