"""Read what users hand us: tables, dates, ids and folders of photos."""
