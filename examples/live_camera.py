"""Print the signs that a camera sees, when they appear and when their tracks end.

Needs OpenCV: pip install opencv-python-headless
"""

import argparse
import time
from contextlib import suppress

import cv2

import signtree

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", help="a camera index, a stream URL or a video file")
source = parser.parse_args().source
capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
if not capture.isOpened():
    parser.error(f"cannot open source {source!r}")
is_video_file = capture.get(cv2.CAP_PROP_FRAME_COUNT) > 0

tracker = signtree.Tracker(signtree.load())
printed_labels = {}  # By track id.
with suppress(KeyboardInterrupt):
    while True:
        has_frame, frame = capture.read()
        if not has_frame:
            break
        time_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if is_video_file else time.monotonic()
        update = tracker.update(frame, time_s, channels="bgr")
        for sighting in update.sightings:
            if sighting.label and printed_labels.get(sighting.track) != sighting.label:
                printed_labels[sighting.track] = sighting.label
                print("ahead:", sighting.name, flush=True)
        for record in update.records:
            printed_labels.pop(record.track, None)
            print("passed:", record.verdict, flush=True)
for record in tracker.finish():
    print("passed:", record.verdict)
