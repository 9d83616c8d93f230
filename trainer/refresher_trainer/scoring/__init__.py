"""Score aging methods as the product runs them, beside real faces and unedited ones."""
