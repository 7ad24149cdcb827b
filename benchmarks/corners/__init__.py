"""Every feature through every interface, on small and large inputs."""
