"""The asynchronous client. generate_sync.py generates the blocking client, _sync, from this package."""
