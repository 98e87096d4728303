"""Work on small tables, which NumPy can do while no kernel is loaded, and to the same bits."""
