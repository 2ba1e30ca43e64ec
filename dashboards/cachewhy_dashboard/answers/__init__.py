"""What the pages show, read from the public views. Each function sees the connection's selection."""
