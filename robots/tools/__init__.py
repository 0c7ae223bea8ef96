"""The tools of an arm: motion, cameras, segmentation and skills. None reads ground truth."""
