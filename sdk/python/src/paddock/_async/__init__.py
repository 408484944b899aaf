"""The asynchronous client. generate_sync.py writes _sync from it."""
