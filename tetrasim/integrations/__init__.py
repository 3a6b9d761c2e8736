"""Channels inside training loops. Each module needs the library that it is named after."""
