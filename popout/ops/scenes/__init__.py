"""Training scenes with exact masks, composed from a set's own photos or drawn."""
