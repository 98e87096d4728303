"""Tables as people save them: from a file to the numbers that are worth clustering, and back."""
