"""Turns log files into calls: containers hold records, formats read them, and apis read what providers sent."""
