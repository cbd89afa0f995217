"""Routes: the manifest's rules for who serves a path, an address or a standard stream."""
