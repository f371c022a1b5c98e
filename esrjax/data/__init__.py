"""Images, boxes, crops, datasets and annotation formats."""
