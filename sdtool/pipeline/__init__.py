"""Stores, their graph of steps, and the runner that turns steps into rows."""
