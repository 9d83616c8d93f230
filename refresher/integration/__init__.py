"""The site's own database: follow its people and captures, and write vectors back to it."""
