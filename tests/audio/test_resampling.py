import numpy as np
import soxr
from hypothesis import given
from hypothesis import strategies as st
from synthesis import RATE, make_noise

from earmark.audio.resampling import resample, resample_blocks


@given(
    st.lists(st.integers(0, 4410), max_size=4), st.sampled_from([8000, RATE, 48_000]), st.booleans()
)
def test_resample_blocks_matches_one_call_for_any_split(split_points, target_rate, is_stereo):
    samples = np.stack([make_noise(0.2), make_noise(0.2, seed=1)]) if is_stereo else make_noise(0.2)
    blocks = np.split(samples, sorted(split_points), axis=-1)
    output = np.concatenate(list(resample_blocks(blocks, RATE, target_rate)), axis=-1)
    np.testing.assert_allclose(output, soxr.resample(samples.T, RATE, target_rate).T, atol=1e-6)
    np.testing.assert_allclose(output, resample(samples, RATE, target_rate), atol=1e-6)
