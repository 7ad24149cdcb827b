"""The trainer, data loading and resumable stages of `popout train`."""
