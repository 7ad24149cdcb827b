"""`popout train ssd`."""
