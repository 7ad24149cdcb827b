"""`popout export`: the course of an export, and a file for each format."""
