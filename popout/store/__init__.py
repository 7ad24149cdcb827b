"""An OUT folder: its rows, its files, and the plan of what is left to do."""
