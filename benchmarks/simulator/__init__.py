"""Seeded drives with known sign positions, rendered as footage with a faulty GPS log and clock."""
