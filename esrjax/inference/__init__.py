"""From photos and video to landmarks."""
