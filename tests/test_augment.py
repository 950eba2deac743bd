import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fer_jax.data import augment
from fer_jax.data.augment import Augmentation

FACE = np.random.default_rng(0).integers(50, 200, (12, 12, 1), np.uint8)


def draws(augmentation, side=12, progress=1.0, face=FACE):
    keys = jax.random.split(jax.random.key(0), 400)
    return np.asarray(jax.jit(jax.vmap(lambda key: augmentation(key, face, side, progress)))(keys))


@given(st.floats(-1, 1), *[st.floats(-3, 3)] * 2, *[st.floats(0.8, 1.2)] * 2)
def test_warp_is_scipys_affine_transform(angle, down, right, tall, wide):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn @ np.diag([tall, wide])
    offset = 5.5 + turn @ [down, right] - matrix @ [5.5, 5.5]
    expected = ndimage.affine_transform(FACE[..., 0].astype(float), matrix, offset, order=1, mode="nearest")
    view, shift, zoom = (
        (np.roll(np.arange(12), 1), np.arange(12)[::-1]),
        np.array([down, right]),
        np.array([tall, wide]),
    )
    warped = jax.jit(augment.warp)(np.float32(FACE), *view, angle, shift, zoom)
    np.testing.assert_allclose(warped[..., 0], expected[np.ix_(*view)], atol=2e-3)


def test_sharpen_is_an_unsharp_mask():
    blurred = ndimage.uniform_filter(FACE.astype(float), (3, 3, 1), mode="nearest")
    np.testing.assert_allclose(augment.sharpen(np.float32(FACE), 0.5), FACE + 0.5 * (FACE - blurred), atol=1e-3)


def test_crops_cover_every_place_and_half_are_flipped():
    crops = [FACE[y : y + 10, x : x + 10] for y in range(3) for x in range(3)]
    expected = {np.float32(view).tobytes() for crop in crops for view in (crop, crop[:, ::-1])}
    assert {view.tobytes() for view in draws(Augmentation(), 10)} == expected
    assert (draws(Augmentation()) == FACE).all((1, 2, 3)).mean() == pytest.approx(0.5, abs=0.07)


def test_a_warped_face_is_cropped_and_flipped_like_any_other():
    np.testing.assert_allclose(draws(Augmentation(rotation=1e-5), 10), draws(Augmentation(), 10), atol=1e-2)


def test_brightness_and_contrast_keep_to_their_ranges():
    gains = draws(Augmentation(False, brightness=0.2)).mean((1, 2, 3)) / FACE.mean()
    spreads = draws(Augmentation(False, contrast=0.3)).std((1, 2, 3)) / FACE.std()
    np.testing.assert_allclose(
        [gains.min(), gains.max(), spreads.min(), spreads.max()], [0.8, 1.2, 0.7, 1.3], atol=0.01
    )


def test_gridmask_keeps_84_percent_and_ramps_up():
    assert augment.grid_mask(200, 20, jnp.zeros(2), 0.3).mean() == pytest.approx(0.84, abs=0.01)
    white = np.full((48, 48, 1), 255, np.uint8)
    shares = [(draws(Augmentation(gridmask=0.8), 48, at, white) == 0).any((1, 2, 3)).mean() for at in (0, 0.4, 0.9)]
    np.testing.assert_allclose(shares, [0, 0.4, 0.8], atol=0.06)
