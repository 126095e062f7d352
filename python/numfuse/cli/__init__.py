"""The `numfuse` command."""
