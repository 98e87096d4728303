"""The rows again, with their clusters."""
