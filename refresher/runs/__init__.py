"""The steps of `refresh.py`: who is due, whether an aged face is fit to serve, and the draft."""
