"""The jobs that the command line, the Python functions and the dashboard all call."""
