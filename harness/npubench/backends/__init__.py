"""Back ends launch an artifact."""
