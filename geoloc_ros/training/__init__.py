"""The trainer. Nothing that flies imports it."""
