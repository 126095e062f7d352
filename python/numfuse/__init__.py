"""numfuse: an XLA-style compiler for ordinary NumPy code."""
