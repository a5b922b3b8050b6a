"""Folders of numbered images, EPIC's flow, and which paths count as videos."""

import io
import subprocess
import sys
import tarfile

import cv2
import numpy as np
import pytest
from PIL import Image

import weakant
from tests.support import numbered
from weakant import WeakantError
from weakant.video import source
from weakant.video.archive import FlowArchive


def write_images(folder, numbers, pattern="{}.jpg"):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        Image.fromarray(numbered.picture(number)).save(folder / pattern.format(number))


@pytest.mark.parametrize("pattern", ["{}.jpg", "img_{:05}.PNG", "Küche 2_{}_rgb.webp"])
def test_images_are_read_in_the_order_of_their_numbers(tmp_path, pattern):
    write_images(tmp_path, range(1, 13), pattern)
    for other in "notes.txt", "._1.jpg", "cover.jpg":
        (tmp_path / other).write_text("not a frame")
    assert source.is_image_folder(tmp_path)
    assert source.probe(tmp_path, 4) == (3, 4)
    assert source.files_of(tmp_path) == [tmp_path / pattern.format(number) for number in range(1, 13)]
    frames = weakant.read_frames(tmp_path, [2.75, 0, 0.3, 2.25], fps=4)
    assert [numbered.number_of(frame) for frame in frames] == [12, 1, 2, 10]


def test_an_image_stays_while_numbers_are_missing(tmp_path):
    write_images(tmp_path, [0, 1, 2, 5, 6])
    frames = weakant.read_frames(tmp_path, np.arange(7) / 10, fps=10)
    assert [numbered.number_of(frame) for frame in frames] == [0, 1, 2, 2, 2, 5, 6]


def test_images_are_turned_as_their_exif_data_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    for number in 1, 2:
        Image.fromarray(np.rot90(numbered.picture(number))).save(tmp_path / f"{number}.jpg", exif=exif)
    frames = weakant.read_frames(tmp_path, [0, 1], fps=1)
    assert frames.shape == (2, 96, 160, 3)
    assert [numbered.number_of(frame) for frame in frames] == [1, 2]


@pytest.mark.parametrize(
    ("extra", "fps", "message"),
    [
        (None, None, "give it with --fps"),
        (None, 0, "expected a number above 0"),
        ("depth_1.png", 1, r"more than one series of images \(\*\.jpg, depth_\*\.png\)"),
        ("02.jpg", 1, "two images with the number 2"),
        ("900.jpg", 1, "only 4 images from 1.jpg to 900.jpg"),
        ("4.jpg", 1, r"4\.jpg is 8x6, but 1\.jpg is 160x96"),
    ],
)
def test_a_folder_that_is_not_one_video_says_why(tmp_path, extra, fps, message):
    write_images(tmp_path, [1, 2, 3])
    if extra:
        Image.new("RGB", (8, 6)).save(tmp_path / extra)
    with pytest.raises(WeakantError, match=message):
        weakant.read_frames(tmp_path, [0, 3], fps=fps)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("kept", [0, 0.8])
def test_a_damaged_image_costs_only_itself(tmp_path, suffix, kept):
    write_images(tmp_path, [0, 1, 2], "{}." + suffix)
    data = (tmp_path / f"1.{suffix}").read_bytes()
    (tmp_path / f"1.{suffix}").write_bytes(data[: int(len(data) * kept)])
    video = source.open_video(tmp_path, source.scan(tmp_path, 1))
    numbers = video.decode(range(3), lambda _, picture: numbered.number_of(picture.image((80, 48))), 8)
    assert list(numbers) == [0, None, 2]


def test_published_flow_has_its_true_times_and_scale(tmp_path):
    with tarfile.open(tmp_path / "flow.tar", "w") as tar:
        for image in range(6):
            for axis, code in ("u", 128 + 17 * image), ("v", 77):
                data = cv2.imencode(".jpg", np.full((8, 16), code, np.uint8))[1].tobytes()
                member = tarfile.TarInfo(f"./{axis}/frame_{image + 1:010}.jpg")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    flow = FlowArchive(tmp_path / "flow.tar")
    assert flow.spans_s * 60 == pytest.approx(np.array([[2, 8], [4, 10], [6, 12]]))
    assert flow.flow_px(0).dtype == np.float32
    assert flow.flow_px(0) == pytest.approx(np.full((8, 16, 2), [10, -10]))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mxf", "mpeg2video"), ("a.h264", "libx264"), ("a.nut", "ffv1"), ("a.m2v", "mpeg2video")],
)
def test_whatever_ffmpeg_decodes_is_a_video(tmp_path, name, codec):
    numbered.write(tmp_path / name, 12, 25, codec=codec)
    assert source.is_video_file(tmp_path / name)
    assert source.is_video_file((tmp_path / name).rename(tmp_path / "recording.0001"))


def test_other_files_and_folders_are_no_videos(tmp_path):
    write_images(tmp_path, [1, 2])
    (tmp_path / "still").write_bytes((tmp_path / "1.jpg").read_bytes())
    for name in "labels.csv", "README", "about.nfo", "a.bin":
        (tmp_path / name).write_text("start,stop,label\n" * 2000)
    (tmp_path / "empty").touch()
    assert not any(source.is_video_file(path) for path in tmp_path.iterdir())
    (tmp_path / "1.mp4").touch()  # so the images are thumbnails
    assert not source.is_image_folder(tmp_path)
    assert not source.is_image_folder(tmp_path / "1.jpg")


def test_looking_for_videos_loads_no_decoder():
    code = "import sys, weakant.video.kinds; print({'av', 'cv2', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
