"""The Streamlit app. It calls `analyzer` and draws the answers."""
