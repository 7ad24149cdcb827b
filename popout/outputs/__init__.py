"""What a run can make of each image: one module for each kind."""
