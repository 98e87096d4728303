"""Rows in memory or in files, worked on by the threads of this process."""
