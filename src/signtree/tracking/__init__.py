"""Multi-object tracking: associates detections across frames into one track per physical sign."""
