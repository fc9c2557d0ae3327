"""Running several requests as one."""
