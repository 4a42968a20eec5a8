"""Other tools' policy files. Each module says the same thing in a Gateseal policy's tables."""
