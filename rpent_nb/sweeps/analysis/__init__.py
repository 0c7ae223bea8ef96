"""What went wrong in a sweep's episodes: their causes, their calls and their tool errors."""
