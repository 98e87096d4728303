"""The cheapest labels that meet limits on the sizes of clusters."""
