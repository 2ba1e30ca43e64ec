"""The providers' own request and response shapes, whichever tool logged them."""
