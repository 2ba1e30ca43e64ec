"""What the dashboard's pages show and do."""
