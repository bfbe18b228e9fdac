"""From the paths that a user gives to recordings, each with its GPS track and its clock."""

from signtree.surveying.recordings.content_id import compute_content_id
from signtree.surveying.recordings.discovery import discover_recordings
from signtree.surveying.recordings.recording import Discovery, MediaFile, Recording

__all__ = ["Discovery", "MediaFile", "Recording", "compute_content_id", "discover_recordings"]
