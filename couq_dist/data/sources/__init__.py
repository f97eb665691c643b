"""The ways in which users' data is laid out, one module each."""
