"""Arguments in, one pipeline call, a summary out."""
