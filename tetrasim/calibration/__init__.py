"""Fitting a channel to recordings of a radio. All audio here is at 8 kHz."""
