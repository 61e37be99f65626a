"""Recipes, the run folder and checkpoints."""
