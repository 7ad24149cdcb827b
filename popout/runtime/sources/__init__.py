"""The inputs of a run: listing them, and reading each one's bytes."""
