"""Dataset checks: duplicates, leaks and label issues."""
