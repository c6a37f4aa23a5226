"""Answers as text for a terminal. Every piece of users' text passes through `plain`."""
