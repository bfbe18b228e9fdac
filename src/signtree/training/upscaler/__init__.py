"""Training of the upscaler, a super-resolution network."""
