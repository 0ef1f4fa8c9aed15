"""Features whose interface may still change."""
