"""The CPU backend: the loop IR as LLVM IR, compiled and loaded into this process."""
