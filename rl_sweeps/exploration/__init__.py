"""Rules that turn action values into actions."""
