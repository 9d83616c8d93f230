"""Look after a gallery: its routine and health, browsing it, exporting it, changing its pack."""
