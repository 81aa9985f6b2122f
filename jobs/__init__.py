"""Spark, Sedona, Delta and the quality gate."""
