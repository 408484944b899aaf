"""The blocking client. generate_sync.py writes all of it but this file and runtime.py."""
