"""Trajectory models: data, networks, training and tasks."""
