"""Draw the label on each frame of a webcam or a video, while the server sees no frame.

Give it a camera's number, such as 0, or a video. With neither it makes up a film of a synthetic face. It asks
the model in --model, or else the server in DEADPAN_ADDRESS, or else a model of synthetic faces, which does
not know real ones. --show opens a window, which needs Tk, and --output saves the labelled frames as a video.
"""

import argparse
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import deadpan

GREEN = (80, 220, 80)
FRAMES_PER_SECOND = 30


def captured(source: str) -> Iterator[np.ndarray]:
    """Yield the frames of a camera or a file, in OpenCV's BGR order."""
    capture = cv2.VideoCapture(int(source) if source.isdigit() else source)
    if not capture.isOpened():
        raise deadpan.UsageError(f"cannot open the camera or video {source}")
    try:
        while True:
            has_frame, frame = capture.read()
            if not has_frame:
                return
            yield frame
    finally:
        capture.release()


def synthetic_film() -> Iterator[np.ndarray]:
    """Yield a drawn face that crosses the frame with three expressions, and then leaves."""
    faces = deadpan.synthetic_faces(subjects=1, seed=1).inputs
    background = Image.new("RGB", (640, 360), "grey")
    left = 100
    for face in faces[:3]:
        for _ in range(15):
            frame = background.copy()
            frame.paste(Image.fromarray(face), (left, 100))
            yield np.array(frame)
            left += 5
    for _ in range(5):
        yield np.array(background)


def draw(frame: np.ndarray, result: deadpan.Result) -> str:
    """Draw a result's box and label on its frame, and return the label."""
    text = result.error or str(result.label)
    left, top = 10, 40
    if result.box:
        left, top, right, bottom = result.box
        cv2.rectangle(frame, (left, top), (right, bottom), GREEN, 2)
    cv2.putText(frame, text, (left, max(top - 10, 25)), cv2.FONT_HERSHEY_SIMPLEX, 0.9, GREEN, 2)
    return text


def open_window() -> Callable[[np.ndarray], None]:
    """Return a function that shows a frame. It uses Tk, because the headless OpenCV has no windows."""
    import tkinter

    from PIL import ImageTk

    root = tkinter.Tk(className="deadpan")
    root.protocol("WM_DELETE_WINDOW", root.destroy)
    panel = tkinter.Label(root)
    panel.pack()

    def show(frame: np.ndarray) -> None:
        picture = ImageTk.PhotoImage(Image.fromarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)))
        try:
            panel.configure(image=picture)
            root.update()
        except tkinter.TclError:
            raise SystemExit from None  # the window was closed

    return show


def open_video(path: str, first_frame: np.ndarray) -> cv2.VideoWriter:
    """Start a video file whose frames have the size of this one."""
    height, width, _ = first_frame.shape
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), FRAMES_PER_SECOND, (width, height))
    if not writer.isOpened():
        raise deadpan.UsageError(f"cannot write {path}")
    return writer


def choose_client(model: str | None) -> deadpan.Client:
    """Return a client of the given model, of the server, or of a model of synthetic faces."""
    if model:
        return deadpan.local(deadpan.Model.load(model))
    if os.environ.get("DEADPAN_ADDRESS"):
        return deadpan.connect()
    return deadpan.local(deadpan.train(deadpan.synthetic_faces(subjects=12)))


def main() -> None:
    """Label the frames, and print each change of label."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", help="a camera's number or a video")
    parser.add_argument("--model", help="a model to run on this machine")
    parser.add_argument("--window", type=int, default=8, help="the frames that each label is smoothed over")
    parser.add_argument("--show", action="store_true", help="show the frames in a window")
    parser.add_argument("--output", help="a new .mp4 file for the labelled frames")
    options = parser.parse_args()
    if options.output and Path(options.output).exists():
        parser.error(f"{options.output} exists already")

    # The client reads a frame ahead, so each frame waits here for its result.
    waiting: deque[np.ndarray] = deque()

    def frames() -> Iterator[np.ndarray]:
        for frame in captured(options.source) if options.source else synthetic_film():
            waiting.append(frame)
            yield frame

    show = open_window() if options.show else None
    writer = None
    last_label = ""
    with choose_client(options.model) as client, ExitStack() as stack:
        for number, result in enumerate(client.track(frames(), window=options.window, channels="bgr")):
            frame = waiting.popleft()
            label = draw(frame, result)
            if label != last_label:
                print(f"frame {number}: {label}")
                last_label = label
            if show:
                show(frame)
            if options.output:
                if writer is None:
                    writer = open_video(options.output, frame)
                    stack.callback(writer.release)
                writer.write(frame)


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            main()
    except deadpan.DeadpanError as error:
        raise SystemExit(f"error: {error}") from None
