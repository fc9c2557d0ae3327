"""The ready-made Estimators, and the heads that give them losses, metrics and predictions."""
