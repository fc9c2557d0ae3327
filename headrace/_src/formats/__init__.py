"""Messages and files, with no graph logic."""
