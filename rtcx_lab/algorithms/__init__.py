"""Device-wide algorithms whose operators and iterators are the user's own fragments.

They are written on rtcx-lab's public interface and its array view.
"""

from rtcx_lab.algorithms.iterators import constant, counting, gather, transform, zipped
from rtcx_lab.algorithms.segmented import SegmentedReduce, segmented_reduce

__all__ = ["SegmentedReduce", "constant", "counting", "gather", "segmented_reduce", "transform", "zipped"]
