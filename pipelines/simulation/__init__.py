"""Simulated towns and drives, with known truth."""
