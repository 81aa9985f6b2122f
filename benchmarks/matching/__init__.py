"""Accuracy and speed of the matcher, beside fastmm and Valhalla."""
