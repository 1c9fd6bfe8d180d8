"""Optimisation problems, solved on arrays and rows. Nothing here knows of stores."""
