"""The cheapest way to send a template's requests, and how to apply it."""
