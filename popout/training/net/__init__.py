"""The stages of `popout train net`."""
