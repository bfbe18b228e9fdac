"""Scans of media files: the only step of a survey that decodes frames and runs the models."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypedDict, cast

import numpy as np
from PIL import Image

from signtree.core.errors import SigntreeError
from signtree.core.parallel import iter_chunks, threaded_map
from signtree.core.progress import Progress, ProgressCallback
from signtree.inference.detections import Detection
from signtree.inference.frame_stream import DetectedFrame, detect_frames
from signtree.inventory.passes import ObservationGroup, build_pass
from signtree.inventory.records import Observation, ObservationImages, StoredObservation
from signtree.inventory.scans import RunningScan
from signtree.inventory.writer import PhotoScan, SurveyWriter
from signtree.media.frames import read_frame
from signtree.media.sources import ImageSequence, subsample_frames
from signtree.surveying.model_selection import (
    ModelPlan,
    ModelSelector,
    ModelSpan,
    get_model_country,
    list_span_models,
)
from signtree.surveying.motion import MotionEstimator, make_motion_thumbnail
from signtree.surveying.observations import build_observation, encode_images
from signtree.surveying.passes import FileScan
from signtree.surveying.recordings import MediaFile, Recording
from signtree.surveying.settings import SurveySettings, hash_values
from signtree.surveying.speed_lookup import build_speed_lookup
from signtree.tracking.pipeline import TrackingPipeline
from signtree.tracking.results import Record
from signtree.tracking.search_schedule import SearchScheduler

if TYPE_CHECKING:
    from signtree.media.video import VideoFrame

_CHECKPOINT_INTERVAL_S = 2
# A model follows signs from this long before its country begins, until this long after it ends.
_BORDER_OVERLAP_S = 15
_PHOTOS_PER_TRANSACTION = 16


class _ClassFields(TypedDict):
    class_key: str
    is_unlisted: bool


class Scanner:
    """Scans the files that the inventory lacks, and stores their observations."""

    def __init__(
        self,
        writer: SurveyWriter,
        models: ModelSelector,
        settings: SurveySettings,
        on_progress: ProgressCallback,
    ) -> None:
        self._writer = writer
        self._models = models
        self._settings = settings
        self._on_progress = on_progress
        self._class_keys: dict[str, dict[str, str]] = {}

    def scan_recording(self, recording: Recording, plan: ModelPlan) -> list[SigntreeError]:
        """Scan what is not scanned yet, and return an error for each damaged file."""
        for name in plan.model_names:
            if name not in self._class_keys:
                classes = self._models.load_classifier(name).classes
                self._class_keys[name] = self._writer.register_classes(
                    classes, get_model_country(name)
                )
        errors = []
        if recording.kind == "photos":
            for name in plan.model_names:
                errors += self._scan_photos(recording, plan, name)
            return errors
        for file in recording.files:
            first, *others = spans = plan.spans[file.content_id]
            # The tracker works in real time, so a time-lapse's rate changes what it finds.
            settings_key = hash_values(
                self._compute_scan_key(first.model_name),
                float(recording.time_scale),
                *[(span.start_s, self._compute_scan_key(span.model_name)) for span in others],
            )
            if self._needs_scan(file, settings_key, os.path.getsize(file.path)):
                errors += self._scan_video(recording, file, spans, settings_key)
        return errors

    def add_photo_images(
        self, recording: Recording, scans: Sequence[FileScan], groups: Iterable[ObservationGroup]
    ) -> list[SigntreeError]:
        """Store the images of each group's best view. Other detections in photos need none."""
        observations = {stored.id: stored for scan in scans for stored in scan.observations}
        best_ids = {
            build_pass(group, [observations[each] for each in group.observation_ids]).observation_id
            for group in groups
        }
        jobs = []
        for file, scan in zip(recording.files, scans, strict=True):
            missing = [s for s in scan.observations if s.id in best_ids and not s.has_images]
            if missing:
                jobs.append((file.path, missing))
        errors = []
        for result in threaded_map(self._render_photo_images, jobs, self._models.threads):
            if isinstance(result, SigntreeError):
                errors.append(result)
                continue
            for observation_id, images in result:
                self._writer.add_images(observation_id, images)
        return errors

    def _compute_scan_key(self, model_name: str) -> str:
        return self._settings.compute_scan_key(self._models.get_checksums(model_name))

    def _needs_scan(self, file: MediaFile, settings_key: str, size_bytes: int) -> bool:
        media = self._writer.read_media(file.content_id)
        if media is None or not media.is_complete or self._settings.rescan:
            return True
        # A longer file with the same beginning is a copy that had not finished.
        return media.settings_key != settings_key or media.size_bytes < size_bytes

    def _scan_video(
        self, recording: Recording, file: MediaFile, spans: Sequence[ModelSpan], settings_key: str
    ) -> list[SigntreeError]:
        """Resume at a frame without active tracks, from where the tracker repeats its results.

        A file that crosses a border is read once per model, and resumes from its beginning.
        """
        from signtree.media.video import VideoReader

        scan = self._writer.begin_scan(file.content_id, settings_key, os.path.getsize(file.path))
        time_scale = recording.time_scale
        motion = MotionEstimator(time_scale)
        observation_count = scan.observation_count
        checkpoint_time_s = -math.inf
        first_name = spans[0].model_name

        def iter_real_time_frames(video: VideoReader, model_name: str) -> Iterator[VideoFrame]:
            """The first model takes every frame, since the optical flow needs them all."""
            overlap_s = _BORDER_OVERLAP_S / time_scale
            for source in cast("Iterator[VideoFrame]", subsample_frames(video, self._settings.fps)):
                if model_name == first_name and motion.needs_frame(source.time_s):
                    motion.update(make_motion_thumbnail(source.read_lazily()), source.time_s)
                nearby_names = list_span_models(spans, source.time_s, overlap_s)
                if model_name == first_name or model_name in nearby_names:
                    yield replace(source, time_s=source.time_s * time_scale)

        def add_records(records: Iterable[Record], model_name: str) -> None:
            nonlocal observation_count
            for record in records:
                # A sign is closest to the camera when it leaves the view.
                if model_name in list_span_models(spans, record.last_time / time_scale):
                    observation, images = self._convert_record(
                        record, model_name, file.path, time_scale
                    )
                    self._writer.add_observation(scan.id, observation_count, observation, images)
                    observation_count += 1

        errors = []
        threads = self._models.threads
        for name in dict.fromkeys(span.model_name for span in spans):
            detector = self._models.load_classifier(name).detector
            pipeline = TrackingPipeline(
                detector, min_score=self._settings.min_score, keep_frames=True
            )
            scheduler = SearchScheduler(build_speed_lookup(recording, file))
            # The decoder counts playback seconds, and a time-lapse has no frames to spare.
            skips_frames = not self._settings.fps and time_scale <= 1
            get_min_fps = scheduler.get_min_decoded_fps if skips_frames else lambda: None
            video = VideoReader(file.path, threads, get_min_fps)
            frames = iter_real_time_frames(video, name)
            if self._settings.fps:
                results = pipeline.track_frames(frames, threads, start_index=scan.frame_index)
            else:
                results = pipeline.track_frames_sparsely(
                    frames, scheduler, threads, start_index=scan.frame_index
                )
            for detected, update in results:
                source = detected.source
                media_time_s = source.time_s / time_scale
                add_records(update.records, name)
                is_due = media_time_s - checkpoint_time_s > _CHECKPOINT_INTERVAL_S
                if is_due and pipeline.tracker.is_idle and len(spans) == 1:
                    checkpoint = RunningScan(scan.id, source.index + 1, observation_count)
                    self._writer.save_checkpoint(checkpoint)
                    checkpoint_time_s = media_time_s
                self._on_progress(Progress(os.path.basename(file.path), source.progress))
            add_records(pipeline.finish(), name)
            errors = video.errors
        self._writer.finish_scan(scan.id, motion.finish().to_bytes(), is_complete=not errors)
        return errors

    def _convert_record(
        self, record: Record, model_name: str, path: str, time_scale: float
    ) -> tuple[Observation, ObservationImages]:
        assert record.scene is not None
        observation = build_observation(
            record,
            **self._get_class_fields(record, model_name),
            path=path,
            frame=record.scene,
            crop=record.crop,
            time_s=record.time / time_scale,
            trajectory=record.trail / np.array([time_scale, 1, 1, 1, 1]),
        )
        return observation, encode_images(Image.fromarray(record.crop), record.scene)

    def _get_class_fields(self, detection: Detection, model_name: str) -> _ClassFields:
        """A limit whose type and number are certain, but which the model lacks, gets a class."""
        class_key = self._class_keys[model_name][detection.best_guess]
        if detection.label is None and detection.value is not None:
            classes = self._models.load_classifier(model_name).classes
            guess = next(each for each in classes if each.id == detection.best_guess)
            is_same_kind = (guess.sign_type, guess.unit) == (detection.sign_type, detection.unit)
            if is_same_kind and guess.value not in (None, detection.value):
                class_key = self._writer.find_class_with_value(class_key, detection.value)
                return {"class_key": class_key, "is_unlisted": True}
        return {"class_key": class_key, "is_unlisted": False}

    def _scan_photos(
        self, recording: Recording, plan: ModelPlan, model_name: str
    ) -> list[SigntreeError]:
        """Scan the photos that `plan` gives to this model."""
        settings_key = self._compute_scan_key(model_name)
        detector = self._models.load_classifier(model_name).detector
        files = recording.files
        # Editing its metadata changes a photo's size, so that is not compared.
        indices = {
            i
            for i, file in enumerate(files)
            if plan.spans[file.content_id][0].model_name == model_name
            and self._needs_scan(file, settings_key, 0)
        }
        photos = ImageSequence([file.path for file in files], [file.offset_s for file in files])
        fps = self._settings.fps if recording.has_timestamps else None
        sources = [source for source in subsample_frames(photos, fps) if source.index in indices]
        dropped_indices = sorted(indices - {source.index for source in sources})
        self._writer.add_photo_scans(
            [PhotoScan(files[index].content_id, []) for index in dropped_indices], settings_key
        )

        def iter_scans() -> Iterator[PhotoScan]:
            for detected in detect_frames(
                detector, sources, self._settings.min_score, self._models.threads
            ):
                file = files[detected.source.index]
                yield PhotoScan(
                    file.content_id, self._convert_detections(detected, model_name, file.path)
                )
                name = os.path.basename(recording.name)
                self._on_progress(Progress(name, detected.source.progress))

        for chunk in iter_chunks(iter_scans(), _PHOTOS_PER_TRANSACTION):
            self._writer.add_photo_scans(chunk, settings_key)
        return photos.errors

    def _convert_detections(
        self, detected: DetectedFrame, model_name: str, path: str
    ) -> list[Observation]:
        detector = self._models.load_classifier(model_name).detector
        detections = detector.decode_detections(detected.detections, path, 1, detected.frame)
        crops = detected.extract_crops()
        return [
            build_observation(
                detection,
                **self._get_class_fields(detection, model_name),
                path=path,
                frame=detected.frame,
                crop=crop,
                time_s=0.0,
                trajectory=np.array([[0.0, *detection.box]]),
            )
            for detection, crop in zip(detections, crops, strict=True)
        ]

    def _render_photo_images(
        self, job: tuple[str, Sequence[StoredObservation]]
    ) -> list[tuple[int, ObservationImages]] | SigntreeError:
        path, observations = job
        try:
            frame = read_frame(path)
        except SigntreeError as error:
            return error
        results = []
        for stored in observations:
            crop = frame.crop_sign(np.array(stored.observation.box))
            results.append((stored.id, encode_images(crop, frame)))
        return results
