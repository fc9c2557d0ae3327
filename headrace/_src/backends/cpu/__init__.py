"""The CPU back end: vectorised LLVM IR, a thread pool and a code cache."""
