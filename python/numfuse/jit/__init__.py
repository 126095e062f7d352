"""The decorator, and the way from a call to loaded machine code."""

import time

IMPORT_TIME = time.time()
