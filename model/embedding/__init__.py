"""Embeddings, and what is built on them: search, anomaly scores, and rows for the tables of a lake."""
