"""Small synthetic logs, and the seeded generator that writes them. No real traffic is in here."""
