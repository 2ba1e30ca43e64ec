"""Judges request bodies before they ship. It needs no provider, usage or database, and loads no frame library."""
