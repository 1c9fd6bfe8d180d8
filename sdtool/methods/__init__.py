"""Functions from training rows and options to steps."""
