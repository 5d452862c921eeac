"""A Django site for Turkle, whose package holds only the app."""
