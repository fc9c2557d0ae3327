"""Plans, the interpreter, compiled steps and variable storage."""
