"""TETRA's physical layer: channel coding, modulation and propagation."""
