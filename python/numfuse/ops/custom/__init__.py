"""Custom C++ ops: their Python functions, and their calls from Python and from compiled code."""
