"""What a cell's output shows once its kernel has gone, and how to get the work back."""
