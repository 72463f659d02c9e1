"""IR to a proved plan."""
