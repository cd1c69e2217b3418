"""Where the shards of a data set live: in memory, in blocks on disk, or on a cluster."""

from pylinear.backends.base import Partitioned
from pylinear.backends.local import Local

__all__ = ["Local", "Partitioned"]
