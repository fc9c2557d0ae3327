"""What both back ends share: writing LLVM IR for scalar expressions, and compiling it."""
