"""Learn image descriptors without labels, and classify with them."""

__version__ = "0.1.0"
