"""Listings that are tables: their files, their columns, the toolkits' dialects, and the corpus."""
