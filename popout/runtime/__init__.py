"""Where work runs and where bytes live."""
