"""Object segmentation and template matching, from nothing but a `CameraView`."""
