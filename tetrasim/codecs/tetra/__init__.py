"""Our TETRA full-rate speech codec: the ACELP of ETSI EN 300 395-2, in floating point.

Every constant is the standard's unless a comment says otherwise. Samples are in 16-bit units.
"""
