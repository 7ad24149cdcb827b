"""`popout train net`."""
