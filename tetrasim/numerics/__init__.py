"""Arrays, random numbers and compiled code."""
