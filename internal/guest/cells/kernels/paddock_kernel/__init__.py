"""The kernels that run under the template's Python."""
