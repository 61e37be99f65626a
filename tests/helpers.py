"""Small videos and datasets, made on the spot."""

import os
import pickle
import socket
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
from PIL import Image
from scipy.io import savemat

from vad_jax.backbones import convert
from vad_jax.cli.main import main
from vad_jax.video.clips import Clips
from vad_jax.video.stream import Stack, collect, read_clips

CODECS = [
    ("mp4", "libx264"), ("MOV", "libx264"), ("ts", "libx264"), ("h264", "libx264"),
    ("mp4", "libx265"), ("webm", "libvpx-vp9"), ("mkv", "libsvtav1"), ("AVI", "mpeg4"),
    ("avi", "mjpeg"),
]  # fmt: skip


def cli(*words):
    main([str(word) for word in words])


def python(code, *words, **environment):
    """Runs code in a new process, and gives what it printed."""
    line = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.check_output(line, env=os.environ | environment, text=True, timeout=600)


def distance(ours, theirs):
    """The largest relative L2 distance along the last axis."""
    return (np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).max()


def noise(count, seed=0, size=(48, 64)):
    return np.random.default_rng(seed).integers(0, 256, (count, *size, 3), np.uint8)


def numbered(count):
    """Frames whose pixels all equal their index."""
    return (
        np.zeros((count, 32, 32, 3), np.uint8)
        + np.arange(count, dtype=np.uint8)[:, None, None, None]
    )


def scene(count, size=(96, 128)):
    """Smooth, strongly coloured frames, which survive lossy codecs and show a wrong matrix."""
    t, y, x = np.ogrid[:count, : size[0], : size[1]]
    waves = [np.sin((x + 2 * t) / 19 + y / a + a) for a in (17, 23, 37)]
    return np.uint8(128 + 120 * np.stack(waves, -1))


def video(
    path, frames, rate=30, times=None, codec="libx264rgb", rotation=0, colour=None, **options
):
    """Lossless by default. `times` are in milliseconds, and `colour` is for `reformat`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    formats = {"libx264rgb": "rgb24", "mjpeg": "yuvj420p"}
    colour = colour or {"format": formats.get(codec, "yuv420p")}
    lossy = {"crf": "14"} if codec.startswith("lib") else {"qmax": "3"}
    quality = {"qp": "0"} if codec == "libx264rgb" else lossy
    with av.open(f"file:{path}", "w", options=options) as container:
        stream = container.add_stream(codec, Fraction(rate), quality)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = colour["format"]
        if times is not None:
            stream.cctx.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame = frame.reformat(**colour)
            if index == 0 and len(colour) > 1:
                stream.cctx.colorspace = 1 if "dst_colorspace" in colour else 6
                stream.cctx.color_range = 2 if "dst_color_range" in colour else 1
            frame.pts = index if times is None else times[index]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decode(source, size=(32, 32)):
    [(_, clips, timeline)] = collect(read_clips([source], Clips(size, 16), None), Stack)
    return clips, timeline


def frame_folder(path, frames, name="{}.png"):
    path.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, start=1):
        Image.fromarray(frame).save(path / name.format(number))
    return path


def ucsd(root, scene="UCSDped2"):
    folder = root / "UCSD_Anomaly_Dataset.v1p2" / scene
    for n, clip in enumerate(["Train/Train001", "Train/Train002", "Test/Test001", "Test/Test002"]):
        frame_folder(folder / clip, numbered(6)[..., 0] + 50 * n, "{:03}.tif")
        (folder / clip / "._001.tif").write_text("macOS")
    frame_folder(folder / "Test/Test001_gt", numbered(6)[..., 0], "{:03}.bmp")
    (folder / f"Test/._{scene}.m").write_text("macOS")
    (folder / f"Test/{scene}.m").write_text(
        "TestVideoFile = {};\n"
        "TestVideoFile{end+1}.gt_frame = [3:6];\n"
        "TestVideoFile{end+1}.gt_frame = [1:2, 5:5];\n"
    )
    return folder


def avenue(root):
    for name in "training_videos/01.avi", "testing_videos/01.avi":
        video(root / "Avenue Dataset" / name, numbered(6), rate=25, codec="mpeg4")
    masks = np.empty((1, 6), object)
    masks[0, :] = [np.eye(4, dtype=np.uint8) * (n in (1, 2, 5)) for n in range(6)]
    (folder := root / "ground_truth_demo" / "testing_label_mask").mkdir(parents=True)
    savemat(folder / "1_label.mat", {"volLabel": masks})
    return root


def ucf_crime(root):
    for name in (
        "Anomaly-Videos-Part-1/Abuse/Abuse001",
        "Anomaly-Videos-Part-1/Arson/Arson002",
        "Training-Normal-Videos-Part-1/Normal_Videos001",
        "Normal_Videos_for_Event_Recognition/Normal_Videos_003",
        "Testing_Normal_Videos_Anomaly/Normal_Videos_003",
    ):
        video(root / f"{name}_x264.mp4", numbered(6))
    (lists := root / "Anomaly_Detection_splits").mkdir()
    (lists / "Anomaly_Train.txt").write_text(
        "Abuse/Abuse001_x264.mp4\nTraining_Normal_Videos_Anomaly/Normal_Videos001_x264.mp4\n"
    )
    (lists / "Anomaly_Test.txt").write_text(
        "Arson/Arson002_x264.mp4\nTesting_Normal_Videos_Anomaly/Normal_Videos_003_x264.mp4\n"
    )
    (root / "Temporal_Anomaly_Annotation_for_Testing_Videos.txt").write_text(
        "Arson002_x264.mp4  Arson  1  2  5  7  \n"
        "Normal_Videos_003_x264.mp4  Normal  -1  -1  -1  -1  \n"
    )
    return root


def caffe2_checkpoint(weights):
    """The bytes of a Caffe2 file with the tensors of a .pth file."""
    import torch

    tensors = {name: value.numpy() for name, value in torch.load(weights).items()}
    blobs = {"lr": np.float32(0.1), "model_iter": 4, "conv1_w_momentum": np.zeros(1)}
    for layer, _ in convert._layers(non_local=False):
        names = zip(convert._caffe2_names(layer), convert._torch_names(layer), strict=True)
        blobs |= {theirs: tensors[name] for theirs, name in names if name in tensors}
    return pickle.dumps({"blobs": blobs})


def spawn(*words, devices=1, before="", **environment):
    """Starts the command in a new process, after the code in `before`."""
    line = [sys.executable, "-c", f"{before}\nimport vad_jax.__main__", *map(str, words)]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | environment
    return subprocess.Popen(line, env=environment, text=True, stdout=-1, stderr=-1)


def spawn_hosts(*words, count=2, **options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    job = ["--coordinator", address, "--processes", count, "--process-id"]
    return [spawn(*words, *job, n, **options) for n in range(count)]


def finish(*processes, status=0):
    """Waits, and gives all that each printed."""
    try:
        printed = ["".join(process.communicate(timeout=400)) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), printed
    return printed
