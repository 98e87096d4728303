"""Pictures of clusters: Matplotlib figures, made without pyplot, so they need no screen."""
