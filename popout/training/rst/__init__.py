"""The stages of `popout train rst`."""
