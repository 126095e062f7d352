"""Times every public entry point beside its nearest peers, on a small and a large input."""
