"""The methods of `learn-filters`: each returns a `FilterBank`."""
