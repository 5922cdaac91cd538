"""The files of detectors, segmenters and search engines."""
