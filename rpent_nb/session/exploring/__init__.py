"""Exploration in a session: the object that a user holds, and what runs its attempts."""
