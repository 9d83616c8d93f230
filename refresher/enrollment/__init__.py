"""Bring people into the gallery, switch them off and on, and erase them."""
