"""One fit, from its arguments to its clusters. Every interface comes through here."""
