"""The filter for dense rows, and the referee that settles what it leaves.

The *screen* estimates distances in int16, with a proven bound on the error, and rules out the
centres that cannot win. The *referee* applies rule 1 to the centres that are left.
"""
