"""Logs of radio traffic, built from a corpus."""
