"""Files on any storage: locations, tables, URLs without secrets, and the local cache."""
