import numpy as np
import pytest

from shardmill.formats.kinds.clip_reader import _index_video
from shardmill.formats.kinds.clips import PACKET_ROW


@pytest.mark.parametrize("dtype", ["f8", "U1", "V8", [("a", "i4")]])
def test_a_clips_frame_numbers_must_be_integers(dtype):
    table = np.zeros(1, PACKET_ROW)
    table["keyframe"] = True
    assert _index_video(1, np.zeros(1, "i4"), table).rows.tolist() == [0]
    assert _index_video(1, np.zeros(1, dtype), table) is None
