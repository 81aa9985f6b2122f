"""Synthetic trips: a diffusion model of how a given route is driven."""
