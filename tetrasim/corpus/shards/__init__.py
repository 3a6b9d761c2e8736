"""Corpora in tar and Parquet shards, on disk or in an object store."""
