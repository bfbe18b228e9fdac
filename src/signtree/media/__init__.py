"""Images, video and frame sources."""
