"""Domain-independent utilities: errors, progress, atomic writes, parallel map and sharding."""
