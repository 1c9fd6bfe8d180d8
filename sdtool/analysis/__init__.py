"""Pictures and measurements of stores."""
