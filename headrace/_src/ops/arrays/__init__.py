"""Array ops that few programs use: searching, counting, sets and updates of parts."""
