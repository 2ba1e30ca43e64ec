"""Adds logs to the user's own database, and takes them out again."""

from cachewhy_dashboard import upload_page

upload_page.draw(is_at_own_address=True)
