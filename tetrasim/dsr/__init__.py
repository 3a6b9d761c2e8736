"""Distributed speech recognition: features sent over a network that loses packets."""
