"""Corpora: one module for each listing format, and planning, running and resuming a job."""
