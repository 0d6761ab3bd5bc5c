"""A cut shows in the containers that declare no length."""

import io

import av
import numpy as np
import pytest

from deadpan import UsageError
from deadpan.recognition.data.frames import frames

FRAMES = 8


def video_with_sound(container, picture_codec, sound_codec):
    random, file = np.random.default_rng(0), io.BytesIO()
    with av.open(file, "w", format=container) as video:
        pictures = video.add_stream(picture_codec, rate=25, width=32, height=32)
        sound = video.add_stream(sound_codec, rate=48_000)
        for number in range(FRAMES):
            pixels = random.integers(256, size=(32, 32), dtype=np.uint8)
            video.mux(pictures.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
            samples = av.AudioFrame.from_ndarray(random.integers(9999, size=(1, 3840), dtype=np.int16))
            samples.sample_rate, samples.pts = 48_000, 1920 * number
            video.mux(sound.encode(samples))
        video.mux(pictures.encode() + sound.encode())
    return file.getvalue()


@pytest.mark.parametrize(
    "formats", [("mpeg", "mpeg1video", "mp2"), ("dvd", "mpeg2video", "mp2"), ("ogg", "libvpx", "libopus")]
)
def test_a_cut_in_the_last_packet_is_noticed(formats):
    data = video_with_sound(*formats)
    for whole in data, data + bytes(20):
        assert len(list(frames(whole))) == FRAMES
    with pytest.raises(UsageError, match="cut short"):
        list(frames(data[:-5]))


def test_an_ogg_file_whose_last_page_does_not_end_a_stream_is_noticed():
    data = video_with_sound("ogg", "libvpx", "libopus")
    page = data.rindex(b"OggS")
    unfinished = data[: page + 5] + b"\0" + data[page + 6 :]
    with pytest.raises(UsageError, match="cut short"):
        list(frames(unfinished))
