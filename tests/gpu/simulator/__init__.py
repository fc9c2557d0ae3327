"""A stand-in for CuPy, cuBLAS and two GPUs, which runs the CUDA back end's own IR on the host.

It is stricter than the hardware, so that a slip shows:

- Device addresses are not the host's, each allocation ends at a guard page, and all memory starts
  as NaN. A pointer must be into a live allocation of the current device.
- Nothing on a stream happens until someone waits for it.
- Threads and blocks run forwards in one launch, and backwards in the next.
- All of a block's threads must come to each barrier.

It shows nothing about speed, or about what the real driver and cuBLAS accept.
"""
