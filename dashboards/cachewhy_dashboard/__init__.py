"""The Streamlit app. It calls `cachewhy` and draws the answers."""
