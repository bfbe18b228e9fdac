"""GPS tracks and clocks, from logs, photos and videos."""
