"""IR and results to text."""
