"""The screen, the referee and the sums for CSR rows."""
