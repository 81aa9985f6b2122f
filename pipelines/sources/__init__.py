"""Readers that turn users' files into traces."""
