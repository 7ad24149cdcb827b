"""`popout eval`: the scores, and their tables and pictures."""
