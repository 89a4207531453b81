"""What the tutorials need beside rtcx-lab. It belongs to the course, and a teacher may change it."""

from course._checking import Verdict, check
from course._lessons import assert_matches, expect_error, needs_gpu, to_numpy

__all__ = ["Verdict", "assert_matches", "check", "expect_error", "needs_gpu", "to_numpy"]
