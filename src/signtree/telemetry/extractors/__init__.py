"""GPS extractors. A new source is one file and one entry in `EXTRACTORS`."""

from signtree.telemetry.extractors.base import Extractor, SourceFile
from signtree.telemetry.extractors.blackvue import BlackVueExtractor
from signtree.telemetry.extractors.camm import CammExtractor
from signtree.telemetry.extractors.exif import ExifExtractor
from signtree.telemetry.extractors.fit import FitExtractor
from signtree.telemetry.extractors.gpmf import GpmfExtractor
from signtree.telemetry.extractors.gpx import GpxExtractor
from signtree.telemetry.extractors.ligo import LigoExtractor
from signtree.telemetry.extractors.nmea import NmeaExtractor
from signtree.telemetry.extractors.novatek import NovatekExtractor
from signtree.telemetry.extractors.subtitles import SubtitleExtractor

# The first extractor that matches a file and yields a fix is used.
EXTRACTORS: tuple[Extractor, ...] = (
    FitExtractor(),
    GpmfExtractor(),
    CammExtractor(),
    BlackVueExtractor(),
    NovatekExtractor(),
    LigoExtractor(),
    SubtitleExtractor(),
    ExifExtractor(),
    GpxExtractor(),
    NmeaExtractor(),
)

__all__ = ["EXTRACTORS", "Extractor", "SourceFile"]
