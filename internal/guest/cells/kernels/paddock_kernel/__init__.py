"""The kernels that run under the template's own Python. ../README.md describes their protocol."""
