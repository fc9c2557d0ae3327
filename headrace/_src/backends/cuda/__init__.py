"""The CUDA back end: loop nests as PTX, products by cuBLAS, and steps as CUDA graphs."""
