"""Puts GPS fixes on roads."""
