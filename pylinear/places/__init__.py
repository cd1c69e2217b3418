"""Where the shards of a data set live: in memory, in blocks on disk, or on a cluster."""

from pylinear.places.base import Spread
from pylinear.places.local import Local

__all__ = ["Local", "Spread"]
