"""Results into pictures. Nothing here knows of Streamlit."""
