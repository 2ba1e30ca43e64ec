"""The demo: a synthetic week at an invented outdoor shop. `python -m cachewhy_samples.shop` writes its logs again."""
