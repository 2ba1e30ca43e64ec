"""Groups requests by the application code that built them."""
