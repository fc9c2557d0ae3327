"""Special functions. All run on the host, in double precision."""
