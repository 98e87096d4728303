"""The steps of the search that run on a card."""
