"""Text or Python to checked IR."""
