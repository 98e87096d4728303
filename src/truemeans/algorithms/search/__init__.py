"""Good centres from nothing but k."""
