"""Everything private. Each layer imports only from those before it in docs/architecture.md."""
