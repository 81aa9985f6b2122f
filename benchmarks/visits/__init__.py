"""Accuracy and speed of BERT4Traj."""
