"""Compare the GPS read from GoPro telemetry with another tool's GPX export of the same files.

    python benchmarks/gps_tracks.py gopro2gpx/samples

The directory holds NAME.bin and NAME.gpx. The references include points without a fix, so each
point of the sparser track is compared with the nearest point of the denser one.
"""

import argparse
from pathlib import Path

import numpy as np

from signtree import SigntreeError
from signtree.geometry.geodesy import lon_lat_to_enu
from signtree.telemetry.extraction import extract_fixes
from signtree.telemetry.extractors import SourceFile
from signtree.telemetry.logs import read_log


def compute_max_distance(lon_lat, reference_lon_lat):
    sparse, dense = sorted([lon_lat, reference_lon_lat], key=len)
    return max(np.hypot(*lon_lat_to_enu(dense, point).T).min() for point in sparse)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    for path in sorted(parser.parse_args().directory.glob("*.bin")):
        reference = extract_fixes(SourceFile(str(path.with_suffix(".gpx")))).fixes
        try:
            track = read_log(path).track
        except SigntreeError as error:
            print(f"{path.stem}: {error.problem}; the reference has {len(reference)} points")
            continue
        reference_lon_lat = np.array([(fix.longitude, fix.latitude) for fix in reference])
        print(
            f"{path.stem}: {len(track.lon_lat)} fixes, {len(reference)} reference points, "
            f"at most {compute_max_distance(track.lon_lat, reference_lon_lat):.2f} m apart"
        )


if __name__ == "__main__":
    main()
