"""`popout train rst`."""
