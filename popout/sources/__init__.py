"""What SOURCE can be: one module for each kind."""
