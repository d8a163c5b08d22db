"""Everything between a frame and the boxes that edgefire stands behind."""

from edgefire.sight.sight import Seen, Sight

__all__ = ["Seen", "Sight"]
