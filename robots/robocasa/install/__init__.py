"""Build RoboCasa's own Python environment, and find it again."""
