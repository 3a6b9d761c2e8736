"""What happens to frames between an encoder and its decoder: bits in, bits out."""
