"""What every layer shares: errors, threads, memory, rows and their table."""
