"""The geoloc command."""
