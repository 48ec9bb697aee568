"""Generated heads."""
