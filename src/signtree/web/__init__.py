"""The local web server: its pages and its HTTP API."""
