"""The long-running process: scheduled jobs, the HTTP API and the review page."""
