"""Writes videos, photos and logs in the layouts that cameras use.

The vehicle drives north at `SPEED_MPS`, and is at `ORIGIN` at `NOON_S`.
"""

import io
import struct
from datetime import datetime, timezone
from fractions import Fraction
from functools import reduce
from operator import xor

import av
import numpy as np
from PIL import ExifTags, Image

from signtree.core.timestamps import format_timestamp
from signtree.geometry.geodesy import lon_lat_to_enu

# 2026-06-01T12:00:00Z. Civil time at ORIGIN is then two hours ahead.
NOON_S = 1_780_315_200
ZONE_S = 7200
ORIGIN = np.array([10.0, 51.0])
SPEED_MPS = 12.0
METERS_PER_DEGREE = 111_248


def get_position(timestamp_s):
    return 10.0, 51.0 + SPEED_MPS * (timestamp_s - NOON_S) / METERS_PER_DEGREE


def get_northing(recording, time_s):
    """Return the metres north of ORIGIN at a recording time, by the best clock candidate."""
    timestamp_s = recording.clock_candidates[0].start_utc_s + time_s
    northings_m = lon_lat_to_enu(recording.track.lon_lat, ORIGIN)[:, 1]
    return np.interp(timestamp_s, recording.track.timestamps_s, northings_m)


def to_datetime(timestamp_s):
    return datetime.fromtimestamp(timestamp_s, timezone.utc)


def write_bytes(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def format_gpx(timestamps_s, locate=get_position):
    points = "".join(
        '<trkpt lat="{1:.7f}" lon="{0:.7f}">'.format(*locate(timestamp_s))
        + f"<time>{format_timestamp(timestamp_s)}</time></trkpt>\n"
        for timestamp_s in timestamps_s
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><name>Drive</name>'
        f"<trkseg>\n{points}</trkseg></trk></gpx>\n"
    )


def write_gpx(path, first_s, last_s, locate=get_position):
    """Write one fix a second. `first_s` and `last_s` count from `NOON_S`."""
    timestamps_s = range(NOON_S + first_s, NOON_S + last_s + 1)
    return write_bytes(path, format_gpx(timestamps_s, locate).encode())


def to_degrees_minutes(degrees):
    return int(abs(degrees)) * 100 + abs(degrees) % 1 * 60


def format_rmc(timestamp_s, status="A", lon_lat=None):
    longitude, latitude = lon_lat or get_position(timestamp_s)
    moment = to_datetime(timestamp_s)
    body = (
        f"GNRMC,{moment:%H%M%S}.00,{status},"
        f"{to_degrees_minutes(latitude):010.5f},{'NS'[latitude < 0]},"
        f"{to_degrees_minutes(longitude):011.5f},{'EW'[longitude < 0]},"
        f"{SPEED_MPS * 3600 / 1852:.3f},0.0,{moment:%d%m%y},,,A"
    )
    return f"${body}*{reduce(xor, body.encode()):02X}"


def encode_fit(timestamps_s):
    """Return a FIT file of `record` messages. The first has no position, as after power-on."""
    fields = [(253, 4, 0x86), (0, 4, 0x85), (1, 4, 0x85), (6, 2, 0x84)]
    body = struct.pack("<3BHB", 0x40, 0, 0, 20, len(fields)) + b"".join(map(bytes, fields))
    fit_epoch_s = 631_065_600
    body += struct.pack("<BI2iH", 0, timestamps_s[0] - 1 - fit_epoch_s, *[2**31 - 1] * 2, 0)
    for timestamp_s in timestamps_s:
        longitude, latitude = (round(value * 2**31 / 180) for value in get_position(timestamp_s))
        speed = round(SPEED_MPS * 1000)
        body += struct.pack("<BI2iH", 0, timestamp_s - fit_epoch_s, latitude, longitude, speed)
    return struct.pack("<2BHI4s", 12, 16, 2100, len(body), b".FIT") + body + b"\0\0"


def write_video(
    path,
    duration_s=2,
    time_s=None,
    *,
    size=(64, 48),
    fps=5,
    tags=None,
    handler=None,
    audio=False,
    frames=None,
):
    """Write `frames`, or else pixels that depend on `path`. `time_s` counts from `NOON_S`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    container_format = {".ts": "mpegts", ".mkv": "matroska"}.get(path.suffix.lower(), "mp4")
    options = {"movflags": "use_metadata_tags"} if tags else {}
    rng = np.random.default_rng(list("/".join(path.parts[-2:]).encode()))
    pixels = rng.integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    with av.open(str(path), "w", format=container_format, options=options) as container:
        if time_s is not None:
            container.metadata["creation_time"] = format_timestamp(NOON_S + time_s)
        container.metadata.update(tags or {})
        stream = container.add_stream("libx264", fps, options={"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.thread_count = 1
        stream.metadata.update({"handler_name": handler} if handler else {})
        if audio:
            sound = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            container.mux([*sound.encode(silence), *sound.encode()])
        for frame in frames or [pixels] * round(duration_s * fps):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def encode_box(box_type, *parts):
    payload = b"".join(parts)
    return struct.pack(">I4s", len(payload) + 8, box_type) + payload


def _encode_table(box_type, *values):
    return encode_box(box_type, struct.pack(f">{len(values) + 1}I", 0, *values))


def extend_movie_box(path, build_children, media=b""):
    """Add `media` to an MP4 whose `moov` is last, and `build_children(media_offset)` to `moov`."""
    content = path.read_bytes()
    start = 0
    while content[start + 4 : start + 8] != b"moov":
        start += int.from_bytes(content[start : start + 4], "big")
    movie = encode_box(b"moov", content[start + 8 :], build_children(start + 8))
    path.write_bytes(content[:start] + encode_box(b"mdat", media) + movie)
    return path


def add_track(path, sample_format, samples, interval_s=1.0):
    """Add a timed metadata track, or a subtitle track if `sample_format` is `tx3g`."""
    is_text = sample_format == b"tx3g"
    if is_text:
        samples = [struct.pack(">H", len(sample)) + sample for sample in samples]
    count = len(samples)
    interval_ms = round(interval_s * 1000)

    def build_track(offset):
        entry = encode_box(sample_format, struct.pack(">6xH", 1), bytes(30 if is_text else 4))
        sample_table = encode_box(
            b"stbl",
            encode_box(b"stsd", struct.pack(">2I", 0, 1), entry),
            _encode_table(b"stts", 1, count, interval_ms),
            _encode_table(b"stsc", 1, 1, count, 1),
            _encode_table(b"stsz", 0, count, *map(len, samples)),
            _encode_table(b"stco", 1, offset),
        )
        media = encode_box(
            b"mdia",
            _encode_table(b"mdhd", 0, 0, 1000, count * interval_ms, 0),
            encode_box(b"hdlr", bytes(8), b"sbtl" if is_text else b"meta", bytes(13)),
            encode_box(b"minf", sample_table),
        )
        return encode_box(b"trak", _encode_table(b"tkhd", 0, 0, 9, *[0] * 17), media)

    return extend_movie_box(path, build_track, b"".join(samples))


def encode_klv(key, type_code, payload, sample_size=None):
    sample_size = sample_size or (4 if type_code == "\0" else len(payload))
    header = struct.pack(">4sBBH", key, ord(type_code), sample_size, len(payload) // sample_size)
    return header + payload + bytes(-len(payload) % 4)


def encode_gpmf(timestamp_s, key=b"GPS5", has_fix=True, span_s=1.0, sample_count=10):
    """Return one payload. Without a fix it holds a stale position, as a real one does."""
    scales = [10**7, 10**7, 1000, 1000, 100] + ([1, 1000, 100, 1] if key == b"GPS9" else [])
    samples = b""
    for time_s in timestamp_s + np.arange(sample_count) * span_s / sample_count:
        longitude, latitude = get_position(time_s) if has_fix else (-129.3, 42.0)
        values = [latitude, longitude, 0, SPEED_MPS, SPEED_MPS]
        values += [*divmod(time_s - 946_684_800, 86_400), 1.5, 3 * has_fix]
        scaled = [round(value * scale) for value, scale in zip(values, scales, strict=False)]
        samples += struct.pack(">7i2H" if key == b"GPS9" else ">5i", *scaled)
    if key == b"GPS9":
        status = encode_klv(b"TYPE", "c", b"lllllllSS")
    else:
        status = (
            encode_klv(b"GPSF", "L", struct.pack(">I", 3 * has_fix))
            + encode_klv(b"GPSU", "U", f"{to_datetime(timestamp_s):%y%m%d%H%M%S.%f}"[:16].encode())
            + encode_klv(b"GPSP", "S", struct.pack(">H", 150))
        )
    stream = (
        status
        + encode_klv(b"SCAL", "l", struct.pack(f">{len(scales)}i", *scales), 4)
        + encode_klv(key, "?" if key == b"GPS9" else "l", samples, len(samples) // sample_count)
    )
    return encode_klv(b"DEVC", "\0", encode_klv(b"STRM", "\0", stream))


def add_gpmf(path, timestamps_s, has_fix=lambda index: True, key=b"GPS5"):
    samples = [encode_gpmf(time_s, key, has_fix(i)) for i, time_s in enumerate(timestamps_s)]
    return add_track(path, b"gpmd", samples)


def add_gopro_settings(path, **settings):
    entries = b"".join(
        encode_klv(key.encode(), "c", value.encode())
        if isinstance(value, str)
        else encode_klv(key.encode(), "f", struct.pack(">f", value))
        for key, value in settings.items()
    )
    user_data = encode_box(b"udta", encode_box(b"GPMF", encode_klv(b"DEVC", "\0", entries)))
    return extend_movie_box(path, lambda _: user_data)


def add_camm(path, timestamps_s, has_fix=lambda index: True, epoch_s=315_964_782):
    gyroscope = struct.pack("<2H3f", 0, 2, 0, 0, 0)
    samples = []
    for index, timestamp_s in enumerate(timestamps_s):
        longitude, latitude = get_position(timestamp_s)
        values = (timestamp_s - epoch_s, 3 * has_fix(index), latitude, longitude)
        samples.append(
            gyroscope + struct.pack("<2Hdi2d7f", 0, 6, *values, 0, 2, 3, 0, SPEED_MPS, 0, 1)
        )
    return add_track(path, b"camm", samples)


def add_blackvue(path, timestamps_s, has_fix=lambda index: True):
    """The camera's clock is local time, and the log starts with the first fix."""
    lines = [
        f"[{(timestamp_s + ZONE_S) * 1000}]{format_rmc(timestamp_s)}\r\n\n"
        for index, timestamp_s in enumerate(timestamps_s)
        if has_fix(index)
    ]
    start = encode_box(b"sttm", struct.pack(">Q", (timestamps_s[0] + ZONE_S) * 1000))
    log = encode_box(b"gps ", "".join(lines).encode(), bytes(100))
    return write_bytes(path, path.read_bytes() + encode_box(b"free", start, log))


def encode_novatek(timestamp_s, has_fix=True, lon_lat=None):
    longitude, latitude = lon_lat or get_position(timestamp_s)
    moment = to_datetime(timestamp_s)
    clock = (moment.hour, moment.minute, moment.second, moment.year % 100, moment.month, moment.day)
    status = f"{'VA'[has_fix]}{'NS'[latitude < 0]}{'EW'[longitude < 0]}".encode()
    position = (to_degrees_minutes(latitude), to_degrees_minutes(longitude))
    return struct.pack("<6I4s4f", *clock, status, *position, SPEED_MPS * 3600 / 1852, 0)


def add_novatek(path, timestamps_s, has_fix=lambda index: True, padding=36, lon_lat=None):
    blocks = [
        encode_box(b"free", b"GPS ", bytes(padding), encode_novatek(time_s, has_fix(i), lon_lat))
        for i, time_s in enumerate(timestamps_s)
    ]
    size = len(blocks[0])

    def build_index(offset):
        entries = (struct.pack(">2I", offset + i * size, size) for i in range(len(blocks)))
        return encode_box(b"gps ", struct.pack(">2I", 0x101, len(blocks)), *entries)

    return extend_movie_box(path, build_index, b"".join(blocks))


def add_transport_stream_data(path, payloads, fps=5):
    """Put one payload a second on PID 0x300, which the program table omits, as Viofo's does."""
    content = path.read_bytes()
    output = b""
    frame_count = 0
    for start in range(0, len(content), 188):
        packet = content[start : start + 188]
        output += packet
        if packet[1:3] == b"\x41\x00":
            second, frame = divmod(frame_count, fps)
            frame_count += 1
            if frame == 0 and second < len(payloads):
                payload = payloads[second].ljust(178, b"\0")
                header = bytes([0x47, 0x43, 0x00, 0x10 | second % 16, 0, 0, 1, 0xBF, 0, 178])
                output += header + payload
    return write_bytes(path, output)


def add_rmc_subtitles(path, timestamps_s, has_fix=lambda index: True):
    cues = [
        f"gsensori,4,512,-67,-12,100;{format_rmc(time_s, 'VA'[has_fix(i)])[1:]};CAR,0,0".encode()
        for i, time_s in enumerate(timestamps_s)
    ]
    return add_track(path, b"tx3g", cues)


def write_subrip(path, texts, interval_s=1.0):
    def format_time(index):
        return f"{to_datetime(index * interval_s):%H:%M:%S,%f}"[:12]

    cues = (
        f"{index + 1}\n{format_time(index)} --> {format_time(index + 1)}\n{text}\n\n"
        for index, text in enumerate(texts)
    )
    return write_bytes(path, "".join(cues).encode())


def build_exif(time_s=None, lon_lat=None, tags=None, gps_tags=None):
    """`time_s` counts from `NOON_S`."""
    exif = Image.Exif()
    tags = dict(tags or {})
    gps_tags = dict(gps_tags or {})
    if time_s is not None:
        moment = to_datetime(NOON_S + time_s)
        tags[ExifTags.Base.DateTimeOriginal] = f"{moment:%Y:%m:%d %H:%M:%S}"
        tags[ExifTags.Base.SubsecTimeOriginal] = f"{moment:%f}"[:3]
    if lon_lat:
        longitude, latitude = (
            (int(abs(value)), Fraction(round(abs(value) % 1 * 60e6), 10**6), 0) for value in lon_lat
        )
        gps_tags |= {1: "NS"[lon_lat[1] < 0], 2: latitude, 3: "EW"[lon_lat[0] < 0], 4: longitude}
    exif[ExifTags.IFD.Exif] = tags
    exif[ExifTags.IFD.GPSInfo] = gps_tags
    return exif


def write_photo(path, time_s=None, lon_lat=None, *, size=(96, 64), seed=None, xmp=b"", **exif):
    """Write a photo whose pixels depend on `seed`, or else on its name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(path.name.encode()) if seed is None else seed)
    image = Image.fromarray(rng.integers(0, 256, (4, 6, 3), dtype=np.uint8))
    image.resize(size, Image.Resampling.BICUBIC).save(
        path, quality=90, exif=build_exif(time_s, lon_lat, **exif), xmp=xmp
    )
    return path


def write_heic(path, pixels, exif):
    """Write one HEVC frame and its EXIF as the items of a HEIF file."""
    height, width = pixels.shape[:2]
    movie = io.BytesIO()
    with av.open(movie, "w", format="mp4") as container:
        stream = container.add_stream("libx265", 1, options={"x265-params": "log-level=none"})
        stream.codec_context.width, stream.codec_context.height = width, height
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())

    def find_box(box_type):
        content = movie.getvalue()
        start = content.index(box_type) - 4
        return content[start : start + int.from_bytes(content[start : start + 4], "big")]

    frame = find_box(b"mdat")[8:]
    tags = struct.pack(">I", 6) + exif.tobytes()

    def build_header(offset):
        items = [(1, b"hvc1", offset, len(frame)), (2, b"Exif", offset + len(frame), len(tags))]
        infos = (encode_box(b"infe", struct.pack(">B3x2H4sx", 2, i, 0, t)) for i, t, *_ in items)
        extents = (struct.pack(">3H2I", i, 0, 1, start, size) for i, _, start, size in items)
        properties = encode_box(b"ipco", find_box(b"hvcC"), _encode_table(b"ispe", width, height))
        associations = encode_box(b"ipma", struct.pack(">2IH3B", 0, 1, 1, 2, 0x81, 2))
        return encode_box(b"ftyp", b"heic", bytes(4), b"mif1heic") + encode_box(
            b"meta",
            bytes(4),
            encode_box(b"hdlr", bytes(8), b"pict", bytes(13)),
            encode_box(b"pitm", struct.pack(">IH", 0, 1)),
            encode_box(b"iinf", struct.pack(">IH", 0, 2), *infos),
            encode_box(b"iloc", struct.pack(">I2BH", 0, 0x44, 0, 2), *extents),
            encode_box(b"iref", bytes(4), encode_box(b"cdsc", struct.pack(">3H", 2, 1, 1))),
            encode_box(b"iprp", properties, associations),
        )

    header = build_header(len(build_header(0)) + 8)
    return write_bytes(path, header + encode_box(b"mdat", frame, tags))
