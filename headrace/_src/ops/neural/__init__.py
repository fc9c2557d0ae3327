"""The neural-network ops that load on first use."""
