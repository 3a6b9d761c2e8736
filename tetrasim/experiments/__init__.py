"""Recipes: what to train on, what to test on, and running them."""
