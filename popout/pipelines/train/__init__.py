"""`popout train`: a folder for each method, and the parts that they share."""
