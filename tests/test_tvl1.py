import sys

import cv2
import numpy as np
import pytest

import weakant
from benchmarks import footage
from tests.support.projects import run


def moving(height, width, dx, dy, count=2):
    """A smooth texture that moves by (dx, dy) pixels a frame."""
    noise = np.random.default_rng(0).random((height + 80, width + 80))
    texture = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 2), None, 0, 255, cv2.NORM_MINMAX)
    shifts = (np.array([[1, 0, n * dx - 40], [0, 1, n * dy - 40]], float) for n in range(count))
    return np.array([cv2.warpAffine(texture, m, (width, height)) for m in shifts]).astype(np.uint8)


def opencv(first, second):
    return cv2.optflow.DualTVL1OpticalFlow_create().calc(first, second, None)


@pytest.mark.parametrize("shift", [(0, 0), (2, 0), (0, -3), (-1.5, 0.75)])
def test_finds_a_known_shift_as_x_then_y(shift):
    flow = weakant.tvl1(moving(90, 120, *shift, count=3))
    assert (flow.shape, flow.dtype) == ((2, 90, 120, 2), np.float32)
    assert np.abs(flow[:, 15:-15, 15:-15] - shift).mean() < 0.05


@pytest.mark.parametrize("size", [(17, 19), (48, 64), (63, 81), (100, 33)])
def test_agrees_with_opencv_up_to_the_edges(size):
    frames = moving(*size, 1.3, -0.8)
    assert footage.distance_px(weakant.tvl1(frames)[0], opencv(*frames)) < 0.02


def test_agrees_with_opencv_where_two_motions_meet():
    frames = np.concatenate([moving(80, 50, 0, 3), moving(80, 50, -3, -2)], axis=2)
    assert footage.distance_px(weakant.tvl1(frames)[0], opencv(*frames)) < 0.05


def test_one_frame_has_no_flow_and_noise_has_finite_flow():
    assert weakant.tvl1(np.zeros((1, 8, 8), np.uint8)).shape == (0, 8, 8, 2)
    for size in (2, 2), (3, 200), (70, 70):
        noise = np.random.default_rng(0).integers(256, size=(2, *size), dtype=np.uint8)
        assert np.isfinite(weakant.tvl1(noise)).all()


@pytest.mark.parametrize("frames", [np.zeros((2, 8, 8)), np.zeros((2, 8, 8, 3), np.uint8)])
def test_other_arrays_are_refused(frames):
    with pytest.raises(ValueError, match=r"uint8\[T, H, W\]"):
        weakant.tvl1(frames)


def simulated(folder, frames, settings=""):
    np.save(folder / "frames.npy", frames)
    code = f"import numpy, weakant; from weakant.kernels.tvl1 import gpu, pixel; {settings}\n"
    code += "numpy.save('flow', weakant.tvl1(numpy.load('frames.npy'), device='cuda'))"
    run(folder, sys.executable, "-c", code, NUMBA_ENABLE_CUDASIM="1")
    return np.load(folder / "flow.npy")


def test_the_gpu_kernel_gives_the_cpus_answer_under_the_simulator(tmp_path):
    frames = moving(21, 22, 0.6, -0.4, count=3)
    frames[2] = frames[1]  # this pair converges at once, beside one that does not
    expected = weakant.tvl1(frames)
    assert np.abs(expected[0]).mean() > 0.3
    assert np.abs(simulated(tmp_path, frames, "gpu._DEEPEST = 1") - expected).max() < 0.01
    assert footage.distance_px(simulated(tmp_path, frames[:2])[0], expected[0]) < 0.02


def test_several_iterations_in_one_sweep_are_exactly_those_iterations(tmp_path):
    never_converge = "pixel.WARPS, pixel.MAX_ITERATIONS, pixel.EPSILON = 1, 60, 1e-9; gpu._DEEPEST = "
    one, several = (simulated(tmp_path, moving(9, 11, 0.6, -0.4), never_converge + n) for n in "15")
    assert np.abs(one).mean() > 0.1
    assert (one == several).all()


def test_agrees_with_opencv_on_real_clips(outside):
    for clip in sorted((outside / "clips").iterdir()):
        pairs = footage.grey_pairs(clip, (340, 256), 2)
        differences = [footage.distance_px(weakant.tvl1(p)[0], opencv(*p)) for p in pairs]
        assert np.mean(differences) < 0.05, clip


@pytest.mark.parametrize("name", ["RubberWhale", "Dimetrodon"])
def test_is_no_worse_than_opencv_on_middlebury(outside, name):
    pair, truth = footage.middlebury(outside / "middlebury" / name)
    ours, theirs = (footage.distance_px(f, truth) for f in (weakant.tvl1(pair)[0], opencv(*pair)))
    assert ours <= theirs + 0.01
