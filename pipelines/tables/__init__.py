"""Many results or predictions side by side: as text, as CSV and in notebooks."""
