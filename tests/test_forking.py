"""A forked child inherits its parent's objects without their native threads."""

import gc
import multiprocessing
import os
import sys
import threading
from functools import partial

import numpy as np
import pytest
from factories import render_street

import signtree
from signtree.media.video import VideoReader, open_video_writer

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

TIMEOUT_S = 60
FRAME_COUNT = 5
# PyAV scales smaller frames on one thread.
FRAME_SHAPE = (720, 1280, 3)


@pytest.fixture(autouse=True)
def disable_automatic_collection():
    gc.disable()
    yield
    gc.enable()
    gc.collect()


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("forking") / "video.mp4"
    with open_video_writer(path, threads=2) as writer:
        for index in range(FRAME_COUNT):
            writer.write(np.full(FRAME_SHAPE, 40 * index, np.uint8), index / 10)
    return path


def count_threads():
    return len(os.listdir("/proc/self/task"))


def run_in_forked_child(function, reuse_thread_ids=False):
    # New threads get the IDs of the parent's, so that a destructor joins a thread that never ends.
    idle_thread_count = count_threads() if reuse_thread_ids else 0

    def send_result():
        for _ in range(idle_thread_count):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        sender.send(function())

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=send_result)
    child.start()
    sender.close()
    try:
        assert receiver.poll(TIMEOUT_S), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def create_unreachable_cycle(value):
    cycle = [value]
    cycle.append(cycle)


def detect_labels(model):
    street = render_street([("no-entry", 60, 30, 48)], (200, 120))
    return [sign.label for sign in model.detect(street)]


def load_used_model():
    model = signtree.load()
    assert detect_labels(model) == ["17"]
    return model


def read_mean_values(path):
    return [np.mean(frame.read().to_image()) for frame in VideoReader(str(path), threads=2)]


def test_child_collects_inherited_model():
    create_unreachable_cycle(load_used_model())
    assert run_in_forked_child(gc.collect, reuse_thread_ids=True) > 0


def test_child_deletes_inherited_model():
    models = [load_used_model()]
    gc.collect()

    def delete_model():
        models.clear()
        return gc.collect()

    assert run_in_forked_child(delete_model, reuse_thread_ids=True) > 0


def test_inherited_model_restarts_its_threads():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("a session on one core has no threads")
    model = load_used_model()
    labels, thread_count = run_in_forked_child(lambda: (detect_labels(model), count_threads()))
    assert labels == ["17"]
    assert thread_count > 1


def test_child_reads_video_after_parent(video_path):
    expected = read_mean_values(video_path)
    assert len(expected) == FRAME_COUNT
    assert run_in_forked_child(partial(read_mean_values, video_path)) == expected


def test_child_collects_inherited_decoder(video_path):
    frames = iter(VideoReader(str(video_path), threads=2))
    next(frames)
    create_unreachable_cycle(frames)
    del frames
    assert run_in_forked_child(gc.collect) > 0


def test_child_collects_inherited_encoder(tmp_path):
    with open_video_writer(tmp_path / "video.mp4", threads=2) as writer:
        writer.write(np.zeros(FRAME_SHAPE, np.uint8), 0)
    create_unreachable_cycle(writer)
    del writer
    assert run_in_forked_child(gc.collect) > 0
