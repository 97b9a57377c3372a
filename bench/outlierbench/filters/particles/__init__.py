"""Particle filters. Here the lanes hold the particles of one run."""
