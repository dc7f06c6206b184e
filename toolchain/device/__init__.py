"""Building, flashing and communicating with boards."""
