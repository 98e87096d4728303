"""Long random trials, which are too slow for the tests."""
