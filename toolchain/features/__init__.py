"""The audio front end: its configuration, its constant tables, and bindings to its C implementation."""
