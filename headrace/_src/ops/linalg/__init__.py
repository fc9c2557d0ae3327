"""Matrix decompositions and solvers. They run on the host, in LAPACK where NumPy offers it."""
