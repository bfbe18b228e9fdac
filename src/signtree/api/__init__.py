"""The public functions, which join the packages below."""
