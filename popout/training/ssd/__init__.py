"""The stages of `popout train ssd`."""
