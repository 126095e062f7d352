"""XLA's HLO text: `parser` reads it, and `program` translates it to numfuse's own HLO."""
