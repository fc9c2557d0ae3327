"""`headrace launch`: running a program as every task of a cluster."""
