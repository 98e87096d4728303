"""What people are told about a clustering."""
