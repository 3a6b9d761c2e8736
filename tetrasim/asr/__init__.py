"""Recognisers, language models and scoring."""
