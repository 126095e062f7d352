"""The array-level IR: immutable SSA with regions, pure arrays and explicit memory."""
