"""Scripts that run in RoboCasa's Python. They import nothing of rpent_nb."""
