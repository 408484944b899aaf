"""Generates the models of the Python and TypeScript SDKs from the server's OpenAPI document.

A field that is added to a wire type in sdk/go reaches both SDKs with `make generate` alone. This package needs an edit
only to describe a new type (descriptions.py) or to depart from the default mapping (the tables in python.py and
typescript.py).

Stock generators cannot produce the SDKs' public types: frozen dataclasses that have methods, camelCase interfaces with
Date and Uint8Array fields, and sizes and durations that are text in a request but numbers in a reply.
"""
