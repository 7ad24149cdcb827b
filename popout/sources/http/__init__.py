"""Downloading the web addresses that a manifest lists."""
